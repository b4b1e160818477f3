# What a plan folds or hides. A config file cannot add to these tables.

# Labels that only carry the version of the chart or of its program.
versionLabels: [helm.sh/chart, chart, app.kubernetes.io/version]

# Parts of an object that are too long to show field by field.
schemas:
  - group: apiextensions.k8s.io
    kind: CustomResourceDefinition
    paths: [/spec/versions/*/schema, /spec/validation]

# A value is hidden if its name has one of these words, in any case and with any punctuation.
privateWords: [
  password, passwd, passphrase, pwd, secret, token, credential, apikey, accesskey, privatekey, licensekey, masterkey,
  encryptionkey, signingkey, authorization, cookie, webhookurl, connectionstring,
]
# These count only as the last word of a name, as in DB_PASS.
privateLastWords: [pass, key, pin, salt, dsn, auth]
# A name with such an ending says where a secret is, or how it is used.
publicEndings: [name, names, ref, file, path, dir, ttl, enabled, seconds, topologykey]
# The hash of a Secret lets a reader test guesses, so an annotation with one of these words is hidden.
hashWords: [checksum, hash]
