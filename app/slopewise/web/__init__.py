"""The web pages: static files that use only the public API."""

from slopewise.web.routes import router

__all__ = ["router"]
