groups:
  - name: corecatch
    rules:
      # A series is born at 1, which increase() does not see. The second half of each expression does,
      # on a node that was already being scraped.
      - alert: CorecatchNewBug
        expr: |
          sum by (instance, service, program, novelty) (
            increase(corecatch_novelty_total{novelty=~"new|regressed"}[15m]) > 0
            or (corecatch_novelty_total{novelty=~"new|regressed"} unless corecatch_novelty_total offset 15m)
              and on (instance) corecatch_registered offset 15m
          )
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} has a {{ $labels.novelty }} bug on {{ $labels.instance }}; see corecatch info."
      - alert: CorecatchCrash
        expr: |
          sum by (instance, service, program) (
            increase(corecatch_crashes_total[15m]) > 0
            or (corecatch_crashes_total unless corecatch_crashes_total offset 15m)
              and on (instance) corecatch_registered offset 15m
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.service $labels.program }} crashed on {{ $labels.instance }}; see corecatch info."
      - alert: CorecatchCrashLoop
        expr: sum by (instance, service, program) (increase(corecatch_crashes_total[15m])) >= 5
        labels: {severity: critical}
        annotations:
          summary: "{{ or $labels.service $labels.program }} keeps crashing on {{ $labels.instance }}; see corecatch top."
      - alert: CorecatchCoreLost
        expr: |
          sum by (instance, service, program) (
            increase(corecatch_crashes_total{outcome=~"failed|truncated"}[15m]) > 0
            or (corecatch_crashes_total{outcome=~"failed|truncated"} unless corecatch_crashes_total offset 15m)
              and on (instance) corecatch_registered offset 15m
          )
        labels: {severity: warning}
        annotations:
          summary: "A core of {{ or $labels.service $labels.program }} on {{ $labels.instance }} was lost or cut; corecatch info says why."
      - alert: CorecatchOOMKill
        expr: |
          sum by (instance, service, program) (
            increase(corecatch_oom_kills_total[15m]) > 0
            or (corecatch_oom_kills_total unless corecatch_oom_kills_total offset 15m)
              and on (instance) corecatch_registered offset 15m
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ or $labels.service $labels.program }} was killed for want of memory on {{ $labels.instance }}; see corecatch info."
      - alert: CorecatchNotRegistered
        expr: corecatch_registered == 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Crashes on {{ $labels.instance }} do not reach corecatch; run corecatch doctor."
      - alert: CorecatchStoreLow
        expr: corecatch_store_room_bytes < 2^30
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has less than 1 GiB of room for cores."
      - alert: CorecatchDeliveryStuck
        expr: corecatch_uploads_pending + corecatch_hooks_pending > 0 or corecatch_events_pending > 0
        for: 2h
        labels: {severity: warning}
        annotations:
          summary: "Uploads, hooks or events on {{ $labels.instance }} keep failing; see journalctl -t corecatch."
      - alert: CorecatchHooksSkipped
        expr: |
          increase(corecatch_hooks_skipped_total[15m]) > 0
          or (corecatch_hooks_skipped_total unless corecatch_hooks_skipped_total offset 15m)
            and on (instance) corecatch_registered offset 15m
        labels: {severity: warning}
        annotations:
          summary: "The hook {{ $labels.hook }} on {{ $labels.instance }} did not keep up with the crashes; see corecatch top."
