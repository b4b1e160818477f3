tokenLifetime: 20m
role: edit
