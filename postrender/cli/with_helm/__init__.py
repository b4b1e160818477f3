"""The commands that run Helm themselves: upgrade, rollback, template, and plan with a chart."""
