"""The tuned constants of distillation."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    """Prices are in lines of the printed table, and *noise* is the variance of one row."""

    lines: int = 12
    band_lines: int = 6
    """The lines that a model may have for each effect, without bands and with them."""
    band_share: float = 0.02
    band_rows: int = 20
    """A band or a merged level of a tariff holds at least this share, and this many rows."""
    fold_rows: int = 6_000
    final_rows: int = 12_000
    """The rows whose scores are followed, for an outer fold and for the final recipe."""
    most_credit_for_rows: float = 4
    """Where the table has more rows than that, the noise is divided by their ratio, up to this."""
    variables: int = 40
    """Only this many of the long model's most used variables are offered."""
    cells: int = 48
    fine_cells: int = 128
    """A number is cut into `cells`, or keeps up to this many values if each may matter."""
    least_gain: float = 0.4
    """What a line must save, in units of noise. Estimating its weight will cost about a half."""
    total_strictness: float = 14
    least_strictness: float = 0.4
    most_strictness: float = 5
    """Among n effects, each must save `total_strictness` / n times the noise, within these limits.

    The best of v idle columns saves about log v by luck, so above twenty variables these grow as
    that does. A very short model thus takes only effects that are beyond doubt, and validation can
    choose a longer one that gives others a chance. Below 1, less is asked of each line too.
    """
    luck: float = 10
    """If a subject has no term of its own, its k rules must save this × √k together."""
    refuted: float = 0.1
    """A term goes if the real outcomes bear out less than this share of what it saves."""
    effect_price: float = 2
    """The price of a new effect, for each subject in it."""
    rule_price: float = 1.5
    """Each further condition multiplies a term's price by this, since rules are harder to read."""
    ramp_price: float = 0.25
    """A rule with k ramps costs this × k² more."""
    alone_share: float = 0.8
    """A variable gets a term of its own, in place of a rule, if that saves this share as much."""
    spare: float = 0.3
    """A model first gains this share too many effects, so a late find can displace an early one."""
    restart_prices: tuple[float, ...] = (2, 1, 4)
    """At a size that the user asks for, selection starts again with each as the effect price."""
    exchanges: int = 2
    """How often a restart for the final recipe gains those spare effects and is cut back."""
    filling_gain: float = 0.005
    """The share of a row's noise by which that must lower the error, to be worth its rules."""
    round_growth: float = 0.35
    """The candidates are screened again once the model has grown by this share."""
    patience: int = 5
    """How many candidates are measured exactly for each term that is added."""
    parents: int = 60
    screening_steps: int = 8
    """Screening tries this many parents, each with this many steps on every variable."""
    optimism: float = 1.5
    """A screened gain ignores how the model would adjust, which raises it by about this factor."""
    weak_ridge: float = 0.01
    """In units of noise. It suits a product's corners, which lie far out and have large weights."""
    refit_rows: int = 40_000
    refit_rounds: int = 5
    refit_steps: int = 4
    """The effort of the quick fit to real outcomes by which a size is priced."""


SETTINGS = Settings()
