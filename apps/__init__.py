"""The Django apps. They import controlplane; it never imports them."""
