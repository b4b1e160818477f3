liveConfig: true
releases:
  login:
    recreate: true
  "shop-*":
    noChecksum: [ConfigMap/web]
