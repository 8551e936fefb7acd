# One notification when a cell goes out and one when it is back, whichever streams saw it: the console gives
# all of them the same labels. For one notification per region and storm, take cell_id out of group_by.
route:
  receiver: operations
  group_by: [alertname, region, cell_id]
  group_wait: 5s
  group_interval: 15s
  repeat_interval: 12h
  routes:
    # New clusters and the like are for the page, and should wake nobody.
    - matchers: [severity="info"]
      receiver: nobody

receivers:
  - name: nobody
  - name: operations
    # Until you uncomment this or add another receiver, alerts only show on Alertmanager's own page.
    # webhook_configs:
    #   - url: https://hooks.example.org/ranwatch
    #     send_resolved: true

inhibit_rules:
  # A cell that is out also behaves unlike itself.
  - source_matchers: [kind="outage"]
    target_matchers: [kind="pattern_change"]
    equal: [region, cell_id]
