from functools import partial

from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from rest_framework import serializers

from apps.accounts.models import Grant, Role, Team, Token, User
from apps.accounts.queries import team_warnings
from apps.common.inputs import STRING, BoundedListField, InputSerializer, ParsedField, short_text, typed_field
from controlplane.core.parsing import names, values
from controlplane.core.parsing.errors import BadValue, quote
from controlplane.core.policy.value_types import Choice

GRANT = {
    "type": "object",
    "properties": {"queue": STRING, "role": {"type": "string", "enum": list(map(str, Grant.ROLES))}},
    "required": ["queue", "role"],
    "description": "A role on a queue and all below it.",
}

_BOOLEAN = {"type": "boolean"}
_LONGEST_PASSWORD = 1000


def read_username(value: object) -> str:
    name = User.normalize_username(values.text(value).strip())  # as the sign-in form does
    try:
        User._meta.get_field("username").clean(name, None)
    except ValidationError:
        raise BadValue(f"{quote(name)} is not a user name. Use up to 150 letters, digits and @ . + - _") from None
    if name in (".", ".."):
        raise BadValue(f"{quote(name)} cannot stand in a URL. Add a letter or a digit.")
    return name


def read_email(value: object) -> str:
    try:
        if address := short_text(254)(value).strip():
            validate_email(address)
    except ValidationError:
        raise BadValue(f"{quote(value)} is not an e-mail address. Give one such as ana@example.com.") from None
    return address


def _read_new_password(value: object) -> str:
    try:
        validate_password(password := short_text(_LONGEST_PASSWORD)(value))
    except ValidationError as error:
        raise BadValue(" ".join(error.messages)) from None
    return password


class UserInput(InputSerializer):
    name = ParsedField(read_username, STRING, required=True)
    role = ParsedField(
        partial(values.choice, choices=Role.values),
        STRING | {"enum": Role.values},
        "On the whole cluster; by default member, who has only what teams give.",
    )
    teams = BoundedListField(ParsedField(short_text(200), STRING), 1000, "Replaces those given by hand.")
    active = ParsedField(values.boolean, _BOOLEAN, "False ends their sessions, and stops their tokens.")
    email = ParsedField(read_email, STRING)
    subject = ParsedField(
        short_text(255), STRING, "Their `sub` at the sign-on provider, which links them to it. Empty unlinks them."
    )
    has_password = ParsedField(
        values.boolean,
        _BOOLEAN,
        "False removes it. A new user gets one, unless they have a subject or passwords are off.",
    )


class ResetInput(InputSerializer):
    password = ParsedField(_read_new_password, STRING, "By default a random one.")


class NewUserInput(UserInput, ResetInput):
    pass


class PasswordChangeInput(InputSerializer):
    current_password = ParsedField(short_text(_LONGEST_PASSWORD), STRING, required=True)
    password = ParsedField(_read_new_password, STRING, required=True)


class UserSerializer(serializers.ModelSerializer[User]):
    name = serializers.CharField(source="username")
    active = serializers.BooleanField(source="is_active")
    email = serializers.CharField(read_only=True, help_text="Empty if the user has none.")
    teams = serializers.ListField(source="team_names", child=serializers.CharField(), help_text="Given by hand.")
    sign_on_teams = serializers.ListField(
        source="sign_on_team_names", child=serializers.CharField(), help_text="From the provider, at the last sign-in."
    )
    has_password = serializers.BooleanField(source="has_usable_password")
    created_at = serializers.DateTimeField(source="date_joined")

    class Meta:
        model = User
        fields = read_only_fields = (
            *("name", "role", "active", "email", "teams", "sign_on_teams", "has_password", "issuer", "subject"),
            *("last_login", "created_at"),
        )


class UserWithPasswordSerializer(UserSerializer):
    password = serializers.SerializerMethodField(help_text="Shown only this once; null if none was made.")

    class Meta(UserSerializer.Meta):
        fields = (*UserSerializer.Meta.fields, "password")  # type: ignore[assignment]

    def get_password(self, user: User) -> str | None:
        made: str | None = self.context["password"]
        return made


class TokenSerializer(serializers.ModelSerializer[Token]):
    user = serializers.CharField()
    apps = serializers.ListField(child=serializers.CharField(), help_text="Those it is held to; none means all.")

    class Meta:
        model = Token
        fields = read_only_fields = (
            *("id", "name", "hint", "user", "role", "apps", "created_at", "expires_at", "last_used_at"),
        )


class GrantInput(InputSerializer):
    queue = ParsedField(names.queue, STRING, required=True)
    role = typed_field(Choice(*map(str, Grant.ROLES)), required=True)


class TeamInput(InputSerializer):
    name = ParsedField(names.team, STRING, required=True)
    members = BoundedListField(
        ParsedField(read_username, STRING),
        1000,
        "User names. One that is new is made, with the role member and no password.",
    )
    grants = BoundedListField(ParsedField(GrantInput.read, GRANT), 100)


class TeamSerializer(serializers.ModelSerializer[Team]):
    members = serializers.ListField(child=serializers.CharField())
    sign_on_members = serializers.ListField(
        child=serializers.CharField(), help_text="Those whom the sign-on provider has put in it."
    )
    grants = serializers.ListField(child=ParsedField(dict, GRANT), source="roles")
    warnings = serializers.SerializerMethodField()

    class Meta:
        model = Team
        fields = read_only_fields = ("name", "members", "sign_on_members", "grants", "warnings")

    def get_warnings(self, team: Team) -> list[str]:
        return team_warnings(team)
