# mulligan apply examples/workflow.yaml
# mulligan workflow run nightly day=2030-01-31 --wait
apps:
  - name: extract
    command: [sh, -c, 'printf ''{"files": ["%s-a.csv", "%s-b.csv"]}'' "$1" "$1" > "$MULLIGAN_RESULT_FILE"', sh, "{{day}}"]
    parameters: {day: {type: string}}
  - name: clean
    command: [sh, -c, 'printf %s "$1" | wc -c > "$MULLIGAN_RESULT_FILE"', sh, "{{file}}"]
    parameters: {file: {type: string}}
  - name: load
    command: [sh, -c, 'printf ''{"loaded": %s}'' "$1" > "$MULLIGAN_RESULT_FILE"', sh, "{{counts}}"]
    parameters: {counts: {type: object}}
  - name: page
    command: [echo, The nightly load has failed.]

workflows:
  - name: nightly
    parameters: {day: {type: string}}
    steps:
      - {name: extract, app: extract, params: {day: "{{params.day}}"}}
      - {name: clean, app: clean, each: "{{steps.extract.result.files}}", params: {file: "{{item}}"}}
      - {name: load, app: load, params: {counts: "{{steps.clean.results}}"}, policy: {retry.reput: 2}}
      - {name: alert, app: page, after: [{step: load, on: failure}]}

schedules:
  - name: nightly
    cron: 30 2 * * *
    timezone: Europe/Berlin
    workflow: {name: nightly, params: {day: "{{scheduled_date}}"}}
