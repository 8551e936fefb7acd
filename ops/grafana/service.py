"""The dashboard about ranwatch itself."""

from grafana_foundation_sdk.builders.dashboard import Dashboard

from ops.grafana.panels import bars, board, lines, number
from ops.grafana.queries import mean_time, per_second, regional, total


def health() -> Dashboard:
    unusable = 'ranwatch_records_total{outcome!="accepted"}'
    worker = 'job="ranwatch-worker"'
    return board(
        "health",
        "service health",
        "ranwatch itself. Panels about workers cover all regions, since a worker serves several.",
        [
            number("Workers", "Workers that answer a scrape.", f"sum(up{{{worker}}})"),
            number("Lag", "Kafka messages that are yet to be read.", "sum(ranwatch_lag_messages)"),
            number(
                "Monitor failures",
                "Windows on which a monitor raised an exception.",
                total("monitor_failures_total"),
                red_from=1,
            ),
            number(
                "Monitors learning", "These may miss faults.", f"sum({regional('learnt_ratio')} < bool 1)"
            ),
            lines(
                "Accepted records",
                "Counted when their window closes.",
                {"{{stream}}": per_second('ranwatch_records_total{outcome="accepted"}', "stream")},
                "cps",
            ),
            lines(
                "Unused records and values",
                "The topic ranwatch.rejected has each late or rejected record with its reason.",
                {
                    "{{stream}}: {{outcome}}": per_second(unusable, "stream, outcome"),
                    "{{stream}}: blanked values": per_second("ranwatch_blanked_values_total", "stream"),
                },
                "cps",
            ),
            lines(
                "Lag by stream",
                "In Kafka messages.",
                {"{{stream}}": "sum by (stream) (ranwatch_lag_messages)"},
            ),
            lines(
                "Watermark age",
                "How long ago the last judged window ended, in the region that is furthest behind.",
                {"{{monitor}}": f"time() - min by (monitor) ({regional('watermark_timestamp_seconds')})"},
                "s",
            ),
            lines(
                "Time per window",
                "The mean time to judge a window.",
                {"{{stream}}": mean_time("ranwatch_window_duration_seconds", "stream")},
                "s",
            ),
            lines(
                "Time per checkpoint",
                "The mean time to save state. An alert waits for it.",
                {"{{instance}}": mean_time("ranwatch_checkpoint_duration_seconds", "instance")},
                "s",
            ),
            bars(
                "Learnt",
                "Below 100% a monitor may miss faults. The region that has learnt least is shown.",
                f"min by (monitor) ({regional('learnt_ratio')})",
                "{{monitor}}",
                "percentunit",
            ).max(1),
            lines(
                "Incidents",
                "Since the workers started. The runbook explains each cause.",
                {"{{cause}}": "sum by (cause) (ranwatch_incidents_total)"},
            ),
            lines(
                "CPU",
                "100% is one core.",
                {
                    "{{job}} {{instance}}": per_second(
                        'process_cpu_seconds_total{job=~"ranwatch-.*"}', "job, instance"
                    )
                },
                "percentunit",
            ),
            lines(
                "Memory",
                "Resident memory.",
                {"{{job}} {{instance}}": 'process_resident_memory_bytes{job=~"ranwatch-.*"}'},
                "bytes",
            ),
            lines(
                "Alerts in Alertmanager",
                "Withheld alerts are about data that is already history.",
                {"forwarded": "max(ranwatch_forwarded_alerts)", "withheld": "max(ranwatch_withheld_alerts)"},
            ),
            lines(
                "Failed requests to Alertmanager",
                "What fails is sent again.",
                {"{{alertmanager}}": per_second("ranwatch_forwarding_failures_total", "alertmanager")},
                "reqps",
            ),
        ],
    )
