"""Options in, frozen and checked dataclasses out."""
