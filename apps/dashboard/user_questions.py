"""What an admin is asked before taking away some of a user's access."""

from django.urls import reverse

from apps.accounts.models import User
from apps.accounts.permissions import Actor
from apps.dashboard.confirmation import Effect, Question
from controlplane.core.parsing.units import format_count


def question_about(person: User, action: str, actor: Actor) -> Question | None:
    """None for an action that needs no question."""
    tokens = format_count(person.tokens.count(), "token")
    returns = "At their next single sign-on they get a new account. To keep them out, deactivate them instead."
    questions = {
        "delete": (
            f"Delete {person}?",
            "Delete",
            f"They have {tokens}, which will be revoked. Their jobs stay, with no owner.",
            returns * person.has_sign_on,
            "This cannot be undone.",
        ),
        "deactivate": (
            f"Deactivate {person}?",
            "Deactivate",
            "Their sessions end, and they cannot sign in until an admin activates them.",
            f"They have {tokens}, which will not work meanwhile.",
        ),
        "reset-password": (
            f"Reset the password of {person}?",
            "Reset the password",
            "Their present password stops working, and their other sessions end.",
            "The next page shows the new one, once.",
        ),
        "remove-password": (
            f"Remove the password of {person}?",
            "Remove the password",
            "Their sessions end, and they can then sign in only by single sign-on.",
        ),
    }
    if action not in questions:
        return None
    title, button, *texts = questions[action]
    effects = [Effect(text) for text in ("This is your own account." * (person == actor.user), *texts) if text]
    # With the password among the facts, reloading the page of a new one does not make another.
    facts = [person.pk, person.password]
    return Question(title, button, reverse("user", args=[person.username]), effects, {"action": action}, facts, "users")
