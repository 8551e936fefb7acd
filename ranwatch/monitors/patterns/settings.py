"""The `[patterns]` settings."""

from pydantic import Field

from ranwatch.core.settings.section import Section
from ranwatch.models.patterns.som import Detail


class PatternSettings(Section):
    """How patterns are trained, and what counts as a change."""

    detail: Detail = "medium"
    """How far neurons are merged: `coarse` gives the fewest patterns and `fine` the most."""
    learn_days: int = Field(5, ge=3, le=7)
    """Working days before the first training."""
    retrain_days: int = Field(28, ge=1)
    """The longest time between trainings."""
    lasting_days: int = Field(3, ge=2, le=5)
    """Days that a change must last before it is reported."""
    least_move: float = Field(0.4, gt=0)
    """The smallest change that is reported, as a share of the typical distance between two cells."""
    alert_days: int = Field(7, ge=1)
    """Days after which a change counts as the new normal and its alert resolves."""
    max_kpis: int = Field(80, ge=1)
    """KPI columns that are used. Later ones are left out, and the monitor's status says so."""
