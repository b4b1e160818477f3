tokenLifetime: 20m
role: edit
motd: Welcome
