"""The worker: it runs programs and reports. It needs Redis, and neither Django nor the database."""
