"""The product's version. The build backend reads it from here."""

__version__ = "3.0.0"
