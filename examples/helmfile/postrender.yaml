# Also roll pods when a ConfigMap or Secret from outside the chart has changed.
liveConfig: true
# Settings for single releases, by name or by glob.
releases:
  login:
    # Lets postrender DELETE an object and create it again, without asking, when an immutable field changes.
    recreate: true
  "shop-*":
    # Roll no pod when this ConfigMap changes.
    noChecksum: [ConfigMap/web]
