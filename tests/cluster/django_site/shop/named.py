from shop.api import task


@task
def in_a_named_module():
    return "named"
