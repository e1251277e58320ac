version: 2
simulated: true
frequencies: {start: 32, stop: 224, step: 32}
target: [Driver, Back seat]
runs: {files: "runs/{build}_{speed}.csv", rate: 512}
conditions: ["speed [km/h]"]
build_sheet: builds.csv
factors: [Tyre]
bands: {low: [16, 112], high: [112, 240]}
parts:
  - {name: Front, at: [Front hub]}
  - {name: Rear, at: [Rear hub]}
