import hashlib
from functools import cache
from typing import Any, ClassVar

from django.contrib.auth.models import AbstractUser
from django.contrib.auth.models import UserManager as DjangoUserManager
from django.db import models


class Role(models.TextChoices):
    """Each may do all that those before it may."""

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
        if self.pk and User.objects.filter(pk=self.pk, role__in=Role.above(self.role)).exists():
            # A demoted user must not keep the old role through a token.
            self.tokens.filter(role__in=Role.above(self.role)).update(role=self.role)
        super().save(*args, **kwargs)


class Token(models.Model):
    """Only the hash is stored. The secret is 256 random bits, so a fast hash is enough."""

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    role = models.CharField(max_length=16, choices=Role)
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
