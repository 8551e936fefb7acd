"""Event time: from one region's records in order of arrival to the windows that its monitors judge.

Each cell is a *source*, with its own progress, period and usual delay (`sources`). The log is *cut* at
points that the records themselves and the ticks among them fix, and all is decided at those cuts
(`windower`). So nothing depends on how the records were batched, or on how fast they came.

At a cut, records whose dates may be wrong are first set aside (`jumps`, `gaps`). The others go to the
stream's own rules: `reports` for MDT and SINR, and `counters` with `kpis` or `handovers`.
"""

from collections.abc import Mapping

from ranwatch.streams.windows.handovers import HandoverWindower
from ranwatch.streams.windows.kpis import KpiWindower
from ranwatch.streams.windows.reports import ReportWindower
from ranwatch.streams.windows.windower import Windower

WINDOWERS: Mapping[str, type[Windower]] = {
    "mdt": ReportWindower,
    "sinr": ReportWindower,
    "handovers": HandoverWindower,
    "kpis": KpiWindower,
}
