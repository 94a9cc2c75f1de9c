"""Translates the transforms of torchvision and timm into ops. Neither library is imported here."""
