import hashlib
from functools import cache
from typing import Any, ClassVar

from django.conf import settings
from django.contrib.auth.models import AbstractUser
from django.contrib.auth.models import UserManager as DjangoUserManager
from django.db import models
from django.utils.crypto import salted_hmac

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
    # Who they are to the sign-on provider. Names and e-mail addresses there can change hands; this pair cannot.
    issuer = models.TextField(blank=True, default="", db_default="")
    subject = models.CharField(max_length=255, blank=True, default="", db_default="")
    session_generation = models.PositiveIntegerField(default=0, db_default=0)

    objects: ClassVar[UserManager] = UserManager()

    class Meta(AbstractUser.Meta):
        constraints = [
            models.UniqueConstraint(fields=["issuer", "subject"], condition=~models.Q(subject=""), name="identity_once")
        ]

    def save(self, *args: Any, **kwargs: Any) -> None:
        self.is_staff = self.role in Role.above(Role.SUBMITTER)
        self.is_superuser = self.role == Role.ADMIN
        super().save(*args, **kwargs)

    @property
    def has_only_tokens(self) -> bool:
        """A name that `mulligan token create` made up for a program, rather than a person."""
        return not (self.has_usable_password() or self.subject or self.last_login or self.role == Role.MEMBER)

    @property
    def has_sign_on(self) -> bool:
        return bool(self.subject) and self.issuer == settings.SIGN_ON.issuer

    @property
    def can_sign_in(self) -> bool:
        return self.is_active and (self.has_sign_on or (settings.PASSWORDS and self.has_usable_password()))

    @property
    def team_names(self) -> list[str]:
        """Those given by hand."""
        return sorted(each.team.name for each in self.memberships.all() if not each.from_sign_on)

    @property
    def sign_on_team_names(self) -> list[str]:
        return sorted(each.team.name for each in self.memberships.all() if each.from_sign_on)

    def get_session_auth_hash(self) -> str:
        """Django ends a session when this changes: at a new password, and so also at a new generation."""
        own = super().get_session_auth_hash()
        return salted_hmac(str(self.session_generation), own).hexdigest() if self.session_generation else own


class Team(models.Model):
    name = models.CharField(max_length=names.MAX_LENGTH, unique=True)

    def __str__(self) -> str:
        return self.name

    @property
    def members(self) -> list[str]:
        """Those who were added by hand."""
        return sorted(each.user.username for each in self.memberships.all() if not each.from_sign_on)

    @property
    def sign_on_members(self) -> list[str]:
        return sorted(each.user.username for each in self.memberships.all() if each.from_sign_on)

    @property
    def roles(self) -> list[dict[str, str]]:
        """Its grants, as they are given and shown."""
        return [
            {"queue": grant.queue, "role": grant.role} for grant in sorted(self.grants.all(), key=lambda g: g.queue)
        ]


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
    name = models.CharField(max_length=100, blank=True, default="", db_default="", help_text="What it is for.")
    role = models.CharField(max_length=16, choices=Role)  # the most that it may do; see `permissions.actor_for`
    apps = models.JSONField(default=list, blank=True, help_text="The apps that it is held to; none means all.")
    digest = models.CharField(max_length=64, unique=True, editable=False)
    hint = models.CharField("begins with", max_length=12, editable=False)
    created_at = models.DateTimeField(auto_now_add=True)
    expires_at = models.DateTimeField(null=True, blank=True)
    last_used_at = models.DateTimeField(null=True, blank=True, help_text="Up to 5 minutes behind.")

    def __str__(self) -> str:
        return f"{self.hint}..."

    @staticmethod
    def digest_of(secret: str) -> str:
        return hashlib.sha256(secret.encode()).hexdigest()
