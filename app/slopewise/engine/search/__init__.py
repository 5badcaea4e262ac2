"""Finds bins and crosses that pay. It only proposes steps: ordinary training fits them."""

from slopewise.engine.search.proposal import Proposal, propose

__all__ = ["Proposal", "propose"]
