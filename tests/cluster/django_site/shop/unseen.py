from shop.api import task


@task
def new_in_this_release():
    return "new"
