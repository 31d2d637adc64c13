from shop.api import task

urlpatterns = []


@task
def beside_a_view():
    return "view"
