import pytest

from apps.accounts.models import Role, Team, User
from apps.accounts.permissions import actor_for


def person(role, **grants):
    user, team = User.objects.create(username="ana", role=role), Team.objects.create(name="ml")
    team.memberships.create(user=user)
    for queue, granted in grants.items():
        team.grants.create(queue=queue.replace("_", "."), role=granted)
    return user


@pytest.mark.parametrize(
    ("user", "token", "on_ml", "elsewhere"),
    [
        ("member", "admin", "operator", "member"),
        ("member", "member", "operator", "member"),
        ("member", "viewer", "viewer", "member"),
        ("member", "submitter", "submitter", "member"),
        ("viewer", "admin", "operator", "viewer"),
        ("viewer", "submitter", "submitter", "viewer"),
        ("admin", "member", "operator", "member"),
        ("admin", "viewer", "viewer", "viewer"),
        ("admin", "admin", "admin", "admin"),
    ],
)
def test_a_token_s_role_caps_both_the_user_s_own_and_their_teams(db, user, token, on_ml, elsewhere):
    actor = actor_for(person(user, ml="operator"), token)
    assert [actor.role_on(queue) for queue in ("ml", "ml.gpu", "mlops", "ML", "")] == [on_ml] * 2 + [elsewhere] * 3


def test_access_names_only_the_tops_of_the_granted_subtrees(db):
    actor = actor_for(person("member", ml="viewer", ml_gpu="operator", ml_gpu_big="submitter", web="submitter"))
    assert actor.access().queues == ("ml", "web")
    assert actor.access(Role.SUBMITTER).queues == ("ml.gpu", "web")
    assert actor.role_on("ml.gpu.big") == "operator"
    assert actor.access(Role.ADMIN).queues == ()
