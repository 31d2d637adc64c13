from django.core.exceptions import ValidationError

from apps.accounts.models import User
from controlplane.core.parsing.errors import BadValue, quote


def read_username(name: str) -> str:
    try:
        return str(User._meta.get_field("username").clean(name.strip(), None))
    except ValidationError:
        raise BadValue(f"{quote(name)} is not a user name. Use up to 150 letters, digits and @ . + - _") from None
