import hashlib
from functools import cache
from typing import Any, ClassVar

from django.contrib.auth.models import AbstractUser
from django.contrib.auth.models import UserManager as DjangoUserManager
from django.db import models

from controlplane.core.parsing import names


class Role(models.TextChoices):
    """Each may do all that those before it may."""

    MEMBER = "member"  # nothing cluster-wide: only what teams give
    VIEWER = "viewer"
    SUBMITTER = "submitter"
    OPERATOR = "operator"
    ADMIN = "admin"

    @classmethod
    @cache
    def above(cls, role: str) -> tuple[str, ...]:
        return tuple(cls.values[cls.values.index(role) + 1 :])


class UserManager(DjangoUserManager["User"]):
    def create_superuser(self, username: str, *args: Any, **fields: Any) -> "User":
        return super().create_superuser(username, *args, **{**fields, "role": Role.ADMIN})


class User(AbstractUser):
    role = models.CharField(max_length=16, choices=Role, default=Role.VIEWER)

    objects: ClassVar[UserManager] = UserManager()

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.is_staff = self.role in Role.above(Role.SUBMITTER)
        self.is_superuser = self.role == Role.ADMIN
        super().save(*args, **kwargs)

    @property
    def has_only_tokens(self) -> bool:
        """A name that `mulligan token create` made up for a program, rather than a person."""
        return not self.has_usable_password() and self.last_login is None and self.role != Role.MEMBER


class Team(models.Model):
    name = models.CharField(max_length=names.MAX_LENGTH, unique=True)

    def __str__(self) -> str:
        return self.name


class Membership(models.Model):
    """A user may be in a team twice: once by hand, and once because the sign-on provider says so."""

    team = models.ForeignKey(Team, models.CASCADE, related_name="memberships", db_index=False)
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    from_sign_on = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "user", "from_sign_on"], name="membership_once")]

    def __str__(self) -> str:
        return f"{self.user} in {self.team}"


class Grant(models.Model):
    """A team's role on a queue and all below it."""

    ROLES = (Role.VIEWER, Role.SUBMITTER, Role.OPERATOR)

    team = models.ForeignKey(Team, models.CASCADE, related_name="grants", db_index=False)
    queue = models.CharField(max_length=names.MAX_LENGTH)
    role = models.CharField(max_length=16, choices=[(role.value, role.label) for role in ROLES])

    class Meta:
        constraints = [models.UniqueConstraint(fields=["team", "queue"], name="grant_once")]

    def __str__(self) -> str:
        return f"{self.role} on {self.queue}"


class Token(models.Model):
    """Only the hash is stored. The secret is 256 random bits, so a fast hash is enough."""

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    role = models.CharField(max_length=16, choices=Role)  # the most that it may do; see `permissions.actor_for`
    apps = models.JSONField(default=list, blank=True, help_text="The apps that it is held to; none means all.")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    hint = models.CharField("begins with", max_length=12, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return f"{self.hint}..."

    @staticmethod
    def digest_of(secret: str) -> str:
        return hashlib.sha256(secret.encode()).hexdigest()
