from celery import shared_task
from django.core.mail import send_mail

PRICES = {"tea": 4, "cake": 6, "coffee": 5}


class BankIsBusy(ConnectionError):
    pass


def ask_bank(amount, is_first_try):
    """Stands for a payment service that turns every first request away."""
    if is_first_try:
        raise BankIsBusy("Try again in ten minutes.")
    return f"Paid ${amount}."


@shared_task
def price(item):
    return PRICES[item]


@shared_task(bind=True, max_retries=3)
def charge(self, prices):
    try:
        return ask_bank(sum(prices), is_first_try=self.request.retries == 0)
    except BankIsBusy as error:
        raise self.retry(exc=error, countdown=600) from error


@shared_task
def send_receipt(payment, address):
    send_mail("Your receipt", payment, "shop@example.com", [address])
    return f"{payment} The receipt went to {address}."
