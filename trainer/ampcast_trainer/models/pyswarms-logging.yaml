version: 1
incremental: true
