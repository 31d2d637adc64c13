from celery import chord
from django.core.management.base import BaseCommand

from orders.tasks import PRICES, charge, price, send_receipt


class Command(BaseCommand):
    help = "Prices the items side by side, charges for them, and sends a receipt."

    def add_arguments(self, parser):
        parser.add_argument("items", nargs="+", choices=PRICES)

    def handle(self, *args, items, **options):
        order = chord([price.s(item) for item in items], charge.s()) | send_receipt.s("ada@example.com")
        result = order.delay()
        self.stdout.write("Ordered. Waiting for the receipt ...")
        self.stdout.flush()
        self.stdout.write(result.get())
