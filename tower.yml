reports:
  report.html:
    display: Report
  leaderboard.csv:
    display: Mean scores and ranks
  scores.csv:
    display: Every score
  runs.csv:
    display: Every run of a method, with its status and cost
