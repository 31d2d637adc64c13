from django.db.models import QuerySet
from drf_spectacular.utils import OpenApiParameter, extend_schema, extend_schema_view
from rest_framework import mixins
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from apps.accounts.models import Token, User
from apps.accounts.serializers import (
    NewUserInput,
    PasswordChangeInput,
    ResetInput,
    TokenSerializer,
    UserInput,
    UserSerializer,
    UserWithPasswordSerializer,
)
from apps.accounts.services import passwords, tokens, users
from apps.api.pagination import ByUsername
from apps.api.views.base import NamedResource, Resource
from apps.common.lookups import find

_BY_NAME = extend_schema(parameters=[OpenApiParameter("name", str, "path")])


@extend_schema_view(**dict.fromkeys(("retrieve", "partial_update", "destroy", "reset_password", "password"), _BY_NAME))
class UserViewSet(NamedResource[User]):
    """For admins. A change that would leave no admin is refused with 409 `last_admin`."""

    queryset = User.objects.none()
    serializer_class = UserSerializer
    pagination_class = ByUsername

    def get_queryset(self) -> QuerySet[User]:
        return users.visible_users(self.actor)

    def get_object(self) -> User:
        return find(self.get_queryset(), username=self.kwargs["name"])

    @extend_schema(request=NewUserInput, responses={201: UserWithPasswordSerializer})
    def create(self, request: Request) -> Response:
        return _with_password(*users.create_user(self.actor, self.body), 201)

    @extend_schema(request=UserInput)
    def partial_update(self, request: Request, name: str) -> Response:
        return self.answer(users.change_user(self.actor, name, self.body))

    def destroy(self, request: Request, name: str) -> Response:
        """Their tokens go too, and their jobs stay with no owner."""
        users.delete_user(self.actor, name)
        return Response(status=204)

    @extend_schema(request=ResetInput, responses=UserWithPasswordSerializer)
    @action(detail=True, methods=["post"], url_path="reset-password")
    def reset_password(self, request: Request, name: str) -> Response:
        """Also ends their sessions, and lifts a lockout."""
        return _with_password(*passwords.reset(self.actor, name, self.body, request._request))

    @extend_schema(request=PasswordChangeInput, responses={204: None})
    @action(detail=True, methods=["post"])
    def password(self, request: Request, name: str) -> Response:
        """Every role may change its own."""
        passwords.change_own(self.actor, name, self.body, request._request)
        return Response(status=204)


def _with_password(user: User, password: str | None, status: int = 200) -> Response:
    shown = UserWithPasswordSerializer(user, context={"password": password})
    return Response(shown.data, status, headers={"Cache-Control": "no-store"})


class TokenViewSet(mixins.ListModelMixin, Resource[Token]):
    """Your own, or for an admin everyone's. A token cannot make one, or it could outlive its own expiry."""

    queryset = Token.objects.none()
    serializer_class = TokenSerializer

    def get_queryset(self) -> QuerySet[Token]:
        return tokens.visible_tokens(self.actor).select_related("user")

    def destroy(self, request: Request, id: str) -> Response:
        """Revokes it."""
        tokens.revoke_token(self.actor, int(id))
        return Response(status=204)
