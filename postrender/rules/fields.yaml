# How the API server stores the fields of a manifest. A config file cannot add to these tables.
# An entry names a field as `key`, `parent/key` or `parent/*`. The keys of lists are MERGE_KEYS in config/kinds.py.

# Besides BUILT_IN_GROUPS in config/kinds.py, the groups whose objects pass through Go types.
# There the server drops an empty value, or puts a default in its place. A custom resource keeps it.
typedGroups: [apiregistration.k8s.io]

# What identifies an item besides its merge key, with the default.
secondKeys:
  ports: {protocol: TCP}
  topologySpreadConstraints: {whenUnsatisfiable: DoNotSchedule}

# Of the items with one key, only the last has an effect.
lastWins: [env]

# Lists of strings to which others may add. Any other list of strings is one value.
sets: [finalizers]

# Fields whose empty value (false, 0, "" or {}) means something else than no value, so the server keeps it.
keptWhenEmpty:
  - annotations/*
  - labels/*
  - matchLabels/*
  - nodeSelector/*
  - allowPrivilegeEscalation
  - automountServiceAccountToken
  - backoffLimit
  - emptyDir
  - enableServiceLinks
  - fsGroup
  - hostUsers
  - maxSurge
  - maxUnavailable
  - minAvailable
  - namespaceSelector
  - partition
  - podSelector
  - replicas
  - revisionHistoryLimit
  - runAsGroup
  - runAsUser
  - terminationGracePeriodSeconds
  - ttlSecondsAfterFinished

# Fields whose empty value the server drops, but never replaces with a default.
withoutDefault: [value, subPath, hostPort, initialDelaySeconds, minReadySeconds, priorityClassName]

# Quantities, which the server respells: 0.5 becomes 500m.
quantities: [
  limits/*, requests/*, hard/*, capacity/*, overhead/*, podFixed/*, max/*, min/*, default/*, defaultRequest/*,
  maxLimitRequestRatio/*, sizeLimit, divisor, averageValue, target/value, tolerance,
]

# Bytes, from which the server removes line breaks.
base64: [caBundle]
