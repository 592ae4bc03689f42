# Every built-in rule. One with an expression is CEL that is true for an acceptable object; the
# others are reported by parsers and native checks. An expression runs only on objects that have the field `given`.
# docs/rules.md is generated from this file.

- id: contents-blank
  kinds: [Pipeline]
  action: deny
  about: The contents are only white space.
  field: spec.contents
  expression: object.spec.contents.trim() != ''
  message: the contents are blank

- id: contents-placeholder
  kinds: [Pipeline]
  action: deny
  about: The contents are the placeholder that `export --output-dir` leaves for kustomize.
  field: spec.contents
  expression: "!['// kustomize puts ', '# kustomize puts '].exists(start, object.spec.contents.startsWith(start)) || object.spec.contents.trim().contains('\\n')"
  message: this is only a placeholder for a file; apply the folder with kubectl apply -k

- id: contents-size
  kinds: [Pipeline]
  action: deny
  about: The contents are over 3 MiB.

- id: review-budget
  kinds: [Pipeline, Collector, RemoteAttributePolicy, ExternalAttributeSync, CollectorDiscovery, PipelineDiscovery, TenantPolicy, AdmissionRule, Mesh, ClusterAttributePolicy, ClusterAttributeSync]
  action: deny
  about: The built-in checks of one object take more than a review's [time or memory](admission.md#limits).

- id: import-mode
  kinds: [Pipeline]
  action: deny
  about: The `import-mode` annotation is neither `read-only` nor `adopt`.
  field: metadata.annotations[fleetmanagement.grafana.com/import-mode]
  given: [metadata, annotations]
  expression: >-
    object.metadata.annotations[?'fleetmanagement.grafana.com/import-mode'].orValue('adopt') in ['adopt', 'read-only']
  message: the value must be read-only or adopt, in lower case

- id: grafana-adopt
  kinds: [Pipeline]
  action: deny
  about: A pipeline whose source is Grafana is to be adopted. Such pipelines are read-only.
  field: spec.source.type
  given: [spec, source]
  expression: >-
    object.spec.source.?type.orValue('') != 'Grafana' ||
    object.metadata.?annotations[?'fleetmanagement.grafana.com/import-mode'].orValue('') != 'adopt'
  message: a pipeline whose source is Grafana is read-only, so it cannot have import-mode adopt

- id: source-namespace
  kinds: [Pipeline]
  action: deny
  about: A Git, Terraform or Grafana source has no namespace, or a namespace has no source type. Mirrors are exempt.
  field: spec.source
  given: [spec, source]
  expression: >-
    object.spec.source.?type.orValue('') == 'Kubernetes' ||
    object.metadata.?annotations[?'fleetmanagement.grafana.com/import-mode'].orValue('') == 'read-only' ||
    (object.spec.source.?type.orValue('') in ['Git', 'Terraform', 'Grafana']) ==
    (object.spec.source.?namespace.orValue('').trim() != '')
  message: namespace is required with the types Git, Terraform and Grafana, and must be blank without a type

- id: source-kubernetes
  kinds: [Pipeline]
  action: warn
  about: The source type is the deprecated `Kubernetes`.
  field: spec.source.type
  given: [spec, source]
  expression: object.spec.source.?type.orValue('') != 'Kubernetes'
  message: Kubernetes is deprecated, because Fleet has no such source type; remove spec.source

- id: pipeline-name
  kinds: [Pipeline]
  action: warn
  about: The name in Fleet is no Alloy identifier, or hides a namespace of components. It is sent as it is.

- id: matchers-empty
  kinds: [Pipeline]
  action: warn
  about: There are no matchers.
  field: spec.matchers
  expression: has(object.spec.matchers) && size(object.spec.matchers) > 0
  message: without matchers this pipeline may reach no collector; to reach all, use collector.os=~".+"

- id: matcher-syntax
  kinds: [Pipeline, RemoteAttributePolicy, ExternalAttributeSync, CollectorDiscovery, TenantPolicy, ClusterAttributePolicy, ClusterAttributeSync]
  action: deny
  about: A matcher or its regular expression does not parse, or the expressions are too large to compile.

- id: matcher-quoting
  kinds: [Pipeline, RemoteAttributePolicy, ExternalAttributeSync, CollectorDiscovery, TenantPolicy, ClusterAttributePolicy, ClusterAttributeSync]
  action: warn
  about: A value needs double quotes, or has single or curly quotes that would become part of it.

- id: alloy-syntax
  kinds: [Pipeline]
  action: deny
  about: Alloy contents do not parse, or nest deeper than 128 levels.

- id: alloy-reference
  kinds: [Pipeline]
  action: deny
  about: >-
    A reference starts with a built-in namespace, such as `prometheus` or `loki`, and matches no block.
    One that reaches out of an unused `declare` block is a warning.

- id: alloy-module
  kinds: [Pipeline]
  action: deny
  about: >-
    The contents hold what a module may not: a top-level attribute, or `logging`, `tracing`, `remotecfg`, `http`,
    `livedebugging`, `cluster`, `labelstore`, `otel` or `ui`.

- id: alloy-duplicate
  kinds: [Pipeline]
  action: deny
  about: Two blocks have one name and label, or a block sets an attribute twice.

- id: alloy-component
  kinds: [Pipeline]
  action: deny
  spares_stored: true
  about: >-
    Alloy has no such component. A name that [a newer release may have](admission.md#which-alloy) is a warning.

- id: alloy-argument
  kinds: [Pipeline]
  action: deny
  spares_stored: true
  about: >-
    An argument or block is unknown, misplaced, missing, repeated, or written as the other of the two.

- id: alloy-label
  kinds: [Pipeline]
  action: deny
  spares_stored: true
  about: >-
    A component or block lacks its label, or has one that it does not take.

- id: alloy-identifier
  kinds: [Pipeline]
  action: deny
  spares_stored: true
  about: >-
    An export, function, constant or other name in an expression does not exist.

- id: alloy-type
  kinds: [Pipeline]
  action: deny
  spares_stored: true
  about: >-
    A value has the wrong type, a receiver takes another signal, or a function gets the wrong number of arguments.

- id: alloy-value
  kinds: [Pipeline]
  action: deny
  spares_stored: true
  about: >-
    A literal duration, size, regular expression or keyword is not valid, or values do not go together.

- id: alloy-cycle
  kinds: [Pipeline]
  action: deny
  spares_stored: true
  about: >-
    Components or `declare` blocks depend on each other in a cycle.

- id: alloy-required-argument
  kinds: [Pipeline]
  action: deny
  spares_stored: true
  about: >-
    A top-level `argument` block is not optional, and nothing gives it a value.

- id: alloy-stability
  kinds: [Pipeline]
  action: deny
  spares_stored: true
  about: >-
    A component or function is below `--alloy-stability`. Without that flag, one in preview or experimental is a warning.

- id: alloy-community
  kinds: [Pipeline]
  action: warn
  spares_stored: true
  about: >-
    A component needs community components switched on.

- id: alloy-deprecated
  kinds: [Pipeline]
  action: warn
  spares_stored: true
  about: >-
    A function is deprecated.

- id: alloy-version
  kinds: [Pipeline]
  action: deny
  spares_stored: true
  about: >-
    The `alloy-version` annotation is not a version.

- id: alloy-reserved-name
  kinds: [Pipeline]
  action: deny
  about: >-
    The name in Fleet is `declare`, `logging`, `tracing`, `argument`, `export` or `foreach`. A stored name is spared
    while the contents stay as they are.

- id: alloy-empty
  kinds: [Pipeline]
  action: warn
  about: Alloy contents have no block.

- id: otel-syntax
  kinds: [Pipeline]
  action: deny
  about: Collector contents are not one YAML mapping, or are past the limits on nesting and aliases.

- id: otel-graph
  kinds: [Pipeline]
  action: deny
  about: >-
    There is no `service`, a section has the wrong shape, a pipeline names no signal, a processor is listed twice,
    or connectors form a loop. What another pipeline might supply, such as an undefined exporter, is a warning.

- id: otel-variable
  kinds: [Pipeline]
  action: deny
  spares_stored: true
  about: >-
    The Collector cannot fill in a `${...}`, such as the `${1}` of a relabel rule.

- id: otel-extension
  kinds: [Pipeline]
  action: warn
  spares_stored: true
  about: >-
    An authenticator or storage is not defined, or not in `service.extensions`.

- id: otel-component
  kinds: [Pipeline]
  action: warn
  spares_stored: true
  about: >-
    A component type was removed from the Collector, or is one slip away from a known one.

- id: rollout
  kinds: [Pipeline]
  action: deny
  about: >-
    A duration, matcher, percentage or check of `spec.rollout` is not valid, or the Pipeline has no matcher or contents of
    over 900 KiB.

- id: rollout-check
  kinds: [Pipeline]
  action: warn
  about: The query of a rollout's check cannot fail, or cannot match the canaries.

- id: rollout-decision
  kinds: [Pipeline]
  action: warn
  about: An annotation that decides on a rollout does not name the object's generation, and so has no effect.

- id: duplicate-name
  kinds: [Pipeline]
  action: warn
  about: >-
    Two Pipelines among the inputs of `lint` want one name in Fleet.

- id: export-missing
  kinds: [Pipeline]
  action: deny
  about: >-
    A pipeline reads an export that its exporter, among the inputs of `lint`, does not have.

- id: export-signal
  kinds: [Pipeline]
  action: deny
  about: >-
    A pipeline sends one signal to an export that takes another, among the inputs of `lint`.

- id: exporter-reach
  kinds: [Pipeline]
  action: deny
  about: >-
    No collector can get both a pipeline and its exporter, among the inputs of `lint`. If only some may lack the exporter, it warns.

- id: exporter-absent
  kinds: [Pipeline]
  action: warn
  about: >-
    A pipeline reads an export of one that is not among the inputs of `lint`.

- id: literal-secret
  kinds: [Pipeline]
  action: warn
  about: A password, token or key is written out in the contents.

- id: collector-id
  kinds: [Collector]
  action: deny
  about: The ID is blank.
  field: spec.id
  expression: object.spec.id.trim() != ''
  message: the ID is blank

- id: attribute-limits
  kinds: [Collector, RemoteAttributePolicy, ExternalAttributeSync, Mesh, ClusterAttributePolicy, ClusterAttributeSync]
  action: deny
  about: A key is empty, reserved or over 100 characters, or a value is over 150.

- id: selector-empty
  kinds: [RemoteAttributePolicy, ExternalAttributeSync, ClusterAttributePolicy, ClusterAttributeSync]
  action: deny
  about: The selector has neither matchers nor IDs.
  field: spec.selector
  expression: size(object.spec.selector.?matchers.orValue([])) + size(object.spec.selector.?collectorIDs.orValue([])) > 0
  message: the selector needs at least one matcher or collector ID

- id: selector-ids
  kinds: [RemoteAttributePolicy, ExternalAttributeSync, CollectorDiscovery, ClusterAttributePolicy, ClusterAttributeSync]
  action: deny
  about: A listed collector ID is blank.
  field: spec.selector.collectorIDs
  expression: object.spec.?selector.?collectorIDs.orValue([]).all(id, id.trim() != '')
  message: an ID is blank

- id: selector-reading
  kinds: [RemoteAttributePolicy, ExternalAttributeSync]
  action: warn
  about: Fleet would read a matcher in another way, because it anchors expressions and processes escapes.

- id: selector-remote
  kinds: [RemoteAttributePolicy, ExternalAttributeSync, ClusterAttributePolicy, ClusterAttributeSync]
  action: warn
  about: A matcher tests a key that the object itself sets, or in `lint` one that another input sets. Selectors see local attributes only.

- id: sync-schedule
  kinds: [ExternalAttributeSync, ClusterAttributeSync]
  action: deny
  about: The schedule is neither a duration above zero nor five-field cron that fires.

- id: sync-source
  kinds: [ExternalAttributeSync, ClusterAttributeSync]
  action: deny
  about: The source block does not fit the kind or the format, the URL or driver is not valid, or credentials would travel without TLS.

- id: sync-secret
  kinds: [ExternalAttributeSync, ClusterAttributeSync]
  action: deny
  about: The Secret has no name or is in another namespace, or an SQL source has none.

- id: source-address
  kinds: [Pipeline, ExternalAttributeSync, ClusterAttributeSync]
  action: deny
  about: >-
    The URL names a loopback, link-local, private or cluster-internal host. The chart makes this a warning when
    ranges are allowed, and the controller checks every connection in any case.

- id: sql-read-only
  kinds: [ExternalAttributeSync, ClusterAttributeSync]
  action: deny
  about: The query is not a single statement that reads.

- id: sync-mapping
  kinds: [ExternalAttributeSync, ClusterAttributeSync]
  action: deny
  about: A field name in the mapping is blank or too long.
  field: spec.mapping
  expression: >-
    object.spec.mapping.collectorIDField.trim() != '' &&
    object.spec.mapping.?requiredKeys.orValue([]).all(name, name.trim() != '') &&
    object.spec.mapping.attributeFields.all(key, object.spec.mapping.attributeFields[key].trim() != '' &&
    size(object.spec.mapping.attributeFields[key]) <= 1024)
  message: collectorIDField, attributeFields and requiredKeys must name fields, in 1 to 1024 characters

- id: poll-interval
  kinds: [CollectorDiscovery, PipelineDiscovery]
  action: deny
  about: The poll interval is not a duration of at least one minute.

- id: target-namespace
  kinds: [CollectorDiscovery, PipelineDiscovery]
  action: deny
  about: The target is no namespace name, or the author may not create the objects there, or delete those that it would prune. `lint` checks only the name.

- id: discovery-everything
  kinds: [CollectorDiscovery, PipelineDiscovery]
  action: warn
  about: The selector is empty.
  field: spec.selector
  expression: object.spec.?selector.orValue({}).exists(key, object.spec.selector[key] != [])
  message: the selector is empty, so everything in the stack is imported

- id: tenant-subject
  kinds: [TenantPolicy]
  action: deny
  about: A subject is not a named User or Group, or a ServiceAccount with a namespace.
  field: spec.subjects
  expression: >-
    object.spec.subjects.all(s, s.kind in ['User', 'Group', 'ServiceAccount'] && s.name.trim() != '' &&
    (s.kind == 'ServiceAccount') == (s.?namespace.orValue('').trim() != ''))
  message: each subject is a User, Group or ServiceAccount with a name; a ServiceAccount needs a namespace, and no other has one

- id: namespace-selector
  kinds: [TenantPolicy, AdmissionRule]
  action: deny
  about: The namespace selector is not a valid label selector.

- id: tenant-everywhere
  kinds: [TenantPolicy]
  action: warn
  about: The namespace selector is present but empty.
  field: spec.namespaceSelector
  expression: >-
    !has(object.spec.namespaceSelector) ||
    object.spec.namespaceSelector.exists(key, size(object.spec.namespaceSelector[key]) > 0)
  message: an empty selector matches every namespace; leave it out if that is meant

- id: rule-expression
  kinds: [AdmissionRule]
  action: deny
  about: An expression does not compile, or uses an unknown function or variable.

- id: rule-kinds
  kinds: [AdmissionRule]
  action: deny
  about: The rule would judge AdmissionRules, and so could stop its own repair.
  field: spec.kinds
  expression: "!('AdmissionRule' in object.spec.kinds)"
  message: a rule cannot judge AdmissionRules, so that a bad rule can always be fixed

- id: mesh-names
  kinds: [Mesh]
  action: deny
  about: A name cannot work, the install namespace is also watched, or an attribute is one that the mesh sets itself.

- id: mesh-overlap
  kinds: [Mesh]
  action: deny
  about: Another Mesh installs in, or watches, one of the namespaces.

- id: tenancy
  kinds: [Pipeline, Collector, RemoteAttributePolicy, ExternalAttributeSync, CollectorDiscovery, PipelineDiscovery, ClusterAttributePolicy, ClusterAttributeSync]
  action: deny
  about: A TenantPolicy binds the author, and the change reaches beyond its scope. `lint` has no author and skips this.

- id: volatile-label
  kinds: []
  action: warn
  about: A label that a deploy tool changes is in a selector, or on a resource whose operator copies labels into selectors. It judges other projects' kinds; see [the label guard](labels.md).

- id: schema
  kinds: [Pipeline, Collector, RemoteAttributePolicy, ExternalAttributeSync, CollectorDiscovery, PipelineDiscovery, TenantPolicy, AdmissionRule, Mesh, ClusterAttributePolicy, ClusterAttributeSync]
  action: deny
  about: A field is unknown, missing or of the wrong type. In a cluster the API server reports this first.

- id: manifest
  kinds: []
  action: deny
  about: kubectl would not read a file that is given to `lint`. A key that one of our objects repeats is a warning.
