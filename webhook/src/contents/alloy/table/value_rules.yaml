# Common ways in which well-typed values still stop Alloy 1.8 to 1.18 from loading a configuration.
# `texts` gives the spellings that a Go type accepts. `blocks` gives the rules of a block, keyed by
# its Go struct (folder below internal/component, then type name). They hold where the struct is a
# block of its own: a struct that squashes another lists the rules it enforces under its own key.
# `Demand` in value_rules.rs says what each kind of rule means.
# The list is partial on purpose. Add a rule only if every configuration it matches fails to load.
texts:
  cloudflare.FieldsType: {one_of: [default, minimal, extended, all, custom]}
  otelcol.Level: {one_of: [none, basic, normal, detailed]}
  config.SysLogFormat: {one_of: [rfc5424, rfc3164]}
  config.SyslogFormat: {one_of: [rfc5424, rfc3164, raw]}
  config.TLSVersion: {one_of: [TLS10, TLS11, TLS12, TLS13]}
  file.CompressionFormat: {one_of: [gz, z, bz2]}
  file.OnPositionsFileError: {one_of: [skip, restart_from_end, restart_from_beginning]}
  filedetector.Detector: {one_of: ["", fsnotify, poll]}
  headers.Action: {one_of_any_case: [insert, update, upsert, delete]}
  logging.Format: {one_of: ["", logfmt, json]}
  logging.Level: {one_of: ["", debug, info, warn, error]}
  logging.LogDestination: {one_of: [stderr, windows_event_log]}
  otelcol.CompressionType: {one_of: ["", none, gzip, zlib, deflate, snappy, zstd]}
  otelcol.SeverityLevel: {one_of: [TRACE, TRACE2, TRACE3, TRACE4, DEBUG, DEBUG2, DEBUG3, DEBUG4, INFO, INFO2, INFO3, INFO4, WARN, WARN2, WARN3, WARN4, ERROR, ERROR2, ERROR3, ERROR4, FATAL, FATAL2, FATAL3, FATAL4]}
  ottl.ErrorMode: {one_of_any_case: [ignore, propagate, silent]}
  queue.RemoteWriteProtoMsg: {one_of: [prometheus.WriteRequest, io.prometheus.write.v2.Request]}
  receiver.LogFormat: {one_of: ["", logfmt, json]}
  receiver.RateLimitingStrategy: {one_of: ["", global, per_app]}
  relabel.Action: {one_of: [replace, keep, drop, hashmod, labelmap, labeldrop, labelkeep, lowercase, uppercase, keepequal, dropequal]}
  relabel.Regexp: grouped_regex
  scaleway.Role: {one_of: [baremetal, instance]}
  splunkhec.SplittingStrategy: {one_of: [none, line]}
  stages.SourceType: {one_of: [line, label, structured_metadata, extracted]}
  stages.TruncateSourceType: {one_of: [line, label, structured_metadata, extracted]}
  syslog.FramingTrailer: {one_of: [NUL, LF]}
  tail_sampling.ErrorMode: {one_of_any_case: [ignore, propagate, silent]}
  transform.ContextID: {one_of_any_case: [resource, scope, span, spanevent, metric, datapoint, log]}
  units.Base2Bytes: size
blocks:
  common/config.Authorization:
    - {at_most_one: [credentials, credentials_file]}
  common/config.BasicAuth:
    - {at_most_one: [password, password_file]}
  common/config.HTTPClientConfig:
    - &one_auth {at_most_one: [basic_auth, authorization, oauth2, bearer_token, bearer_token_file]}
    - &one_proxy {at_most_one: [proxy_url, proxy_from_environment]}
  common/config.OAuth2Config:
    - {needs_one: [client_id]}
    - {needs_one: [token_url]}
    - {needs_one: [client_secret, client_secret_file]}
    - {at_most_one: [client_secret, client_secret_file]}
  common/config.TLSConfig:
    - {at_most_one: [ca_pem, ca_file]}
    - {at_most_one: [cert_pem, cert_file]}
    - {at_most_one: [key_pem, key_file]}
  common/kubernetes.ClientArguments:
    - {at_most_one: [api_server, kubeconfig_file]}
    - *one_auth
  common/relabel.Config:
    - {not_zero: [action]}
    - {needs_one: [target_label], when: {argument: action, is: [replace, hashmod, lowercase, uppercase, keepequal, dropequal], or_absent: true}}
    - {needs_one: [modulus], when: {argument: action, is: [hashmod]}}
    - {forbids: [source_labels, target_label], when: {argument: action, is: [labeldrop, labelkeep]}}
    - {text: {argument: replacement, form: {one_of: ["$1"]}}, when: {argument: action, is: [labeldrop, labelkeep, lowercase, uppercase, keepequal, dropequal]}}
    - {text: {argument: separator, form: {one_of: [";"]}}, when: {argument: action, is: [labeldrop, labelkeep, keepequal, dropequal]}}
  discovery/consul.Arguments:
    - &refreshes {not_zero: [refresh_interval]}
    - *one_auth
  discovery/dns.Arguments:
    - {text: {argument: type, form: {one_of_any_case: [SRV, A, AAAA, MX, NS]}}}
    - {needs_one: [port], when: {argument: type, is: [A, AAAA, MX, NS]}}
  discovery/docker.Arguments:
    - {not_zero: [host, refresh_interval]}
    - *one_auth
  discovery/dockerswarm.Arguments:
    - {text: {argument: role, form: {one_of: [services, nodes, tasks]}}}
    - *refreshes
    - *one_auth
  discovery/kubelet.Arguments:
    - *one_auth
  discovery/kubernetes.Arguments:
    - *one_auth
    - *one_proxy
  discovery/openstack.Arguments:
    - {text: {argument: role, form: {one_of: [instance, hypervisor]}}}
  local/file.Arguments:
    - {not_zero: [filename, poll_frequency]}
  loki/process/metric.CounterConfig:
    - {text: {argument: action, form: {one_of: [inc, add]}}}
    - {at_most_one: [match_all, value]}
  loki/process/metric.GaugeConfig:
    - {text: {argument: action, form: {one_of: [set, inc, dec, add, sub]}}}
  loki/process/stages.DropConfig:
    - {needs_one: [source, expression, older_than, longer_than]}
    - {at_most_one: [value, expression]}
    - &expression_compiles {text: {argument: expression, form: regex}}
  loki/process/stages.JSONConfig:
    - {needs_one: [expressions], until: "1.16"}
    - {needs_one: [expressions, regex], since: "1.17"}
    - &regex_compiles {text: {argument: regex, form: regex}, since: "1.17"}
  loki/process/stages.LabelAllowConfig:
    - &has_values {not_zero: [values]}
  loki/process/stages.LabelDropConfig:
    - *has_values
  loki/process/stages.LimitConfig:
    - {not_zero: [rate, burst]}
  loki/process/stages.LogfmtConfig:
    - {needs_one: [mapping], until: "1.16"}
    - {needs_one: [mapping, regex], since: "1.17"}
    - *regex_compiles
  loki/process/stages.MatchConfig:
    - {not_zero: [selector]}
    - {text: {argument: action, form: {one_of: ["", keep, drop]}}}
  loki/process/stages.MultilineConfig:
    - {not_zero: [firstline, max_wait_time]}
    - {text: {argument: firstline, form: regex}}
  loki/process/stages.OutputConfig:
    - &has_source {not_zero: [source]}
  loki/process/stages.RegexConfig:
    - &has_expression {not_zero: [expression]}
    - *expression_compiles
  loki/process/stages.ReplaceConfig:
    - *has_expression
    - *expression_compiles
  loki/process/stages.StructuredMetadataConfig:
    - {text: {argument: regex, form: regex}, since: "1.12"}
  loki/process/stages.TemplateConfig:
    - *has_source
  loki/process/stages.TenantConfig:
    - {needs_one: [label, source, value]}
    - {at_most_one: [label, source, value]}
  loki/process/stages.TimestampConfig:
    - {not_zero: [source, format]}
    - {text: {argument: action_on_failure, form: {one_of: ["", fudge, skip]}}}
  loki/relabel.Arguments:
    - &has_cache {not_zero: [max_cache_size]}
  loki/rules/kubernetes.Arguments:
    - {not_zero: [sync_interval, loki_namespace_prefix]}
    - *one_auth
  loki/source/kubernetes_events.Arguments:
    - {not_zero: [job_name, log_format]}
    - {text: {argument: log_format, form: {one_of: [logfmt, json]}}}
  loki/source/syslog.ListenerConfig:
    - {not_zero: [protocol]}
    - {text: {argument: protocol, form: {one_of: [tcp, udp]}}}
  loki/write.Arguments:
    # Alloy compares the addresses of some settings, so equal endpoints that have those can load.
    - {distinct: {block: endpoint, unless: [basic_auth, authorization, oauth2, bearer_token, bearer_token_file, http_headers, proxy_url]}}
    - {needs_one: [endpoint]}
  loki/write.EndpointOptions:
    - *one_auth
    - *one_proxy
  mimir/rules/kubernetes.Arguments:
    - {not_zero: [sync_interval, mimir_namespace_prefix]}
    - *one_auth
  otelcol.RetryArguments:
    - {not_zero: [multiplier]}
  otelcol/connector/spanmetrics.Arguments:
    - {not_zero: [metrics_flush_interval, aggregation_temporality]}
    - {text: {argument: aggregation_temporality, form: {one_of: [CUMULATIVE, DELTA]}}}
  otelcol/connector/spanmetrics.HistogramConfig:
    - {text: {argument: unit, form: {one_of: [ms, s]}}}
    - {needs_one: [explicit, exponential]}
    - {at_most_one: [explicit, exponential]}
  otelcol/exporter/debug.Arguments:
    - {not_zero: [verbosity]}
    - {text: {argument: verbosity, form: {one_of_any_case: [basic, normal, detailed]}}}
  otelcol/exporter/loadbalancing.Arguments:
    - {text: {argument: routing_key, form: {one_of: [service, traceID, resource, metric, streamID]}}}
  otelcol/exporter/otlphttp.Arguments:
    - {text: {argument: encoding, form: {one_of: [proto, json]}}}
  otelcol/exporter/prometheus.Arguments:
    - {not_zero: [gc_frequency]}
  otelcol/processor/batch.Arguments:
    - {at_most: {argument: send_batch_size, default: "8192", limit: send_batch_max_size, limit_default: "0"}, until: "1.10"}
    - {at_most: {argument: send_batch_size, default: "2000", limit: send_batch_max_size, limit_default: "3000"}, since: "1.11"}
  otelcol/processor/memorylimiter.Arguments:
    - {not_zero: [check_interval]}
    - {needs_one: [limit, limit_percentage]}
    - {needs_one: [limit, spike_limit_percentage]}
  otelcol/processor/tail_sampling.Arguments:
    - {not_zero: [decision_wait, num_traces]}
  otelcol.AttrActionKeyValue:
    - {needs_one: [key, pattern]}
  prometheus/exporter/blackbox.Arguments:
    - {needs_one: [config, config_file]}
    - {at_most_one: [config, config_file]}
    - {at_most_one: [target, targets]}
  prometheus/exporter/redis.Arguments:
    - {at_most_one: [script_path, script_paths]}
  prometheus/exporter/squid.Arguments:
    - {not_zero: [address]}
  prometheus/operator.Arguments:
    - {text: {argument: kubernetes_role, form: {one_of: [endpoints, endpointslice]}}}
  prometheus/relabel.Arguments:
    - {not_zero: [max_cache_size], until: "1.16"}
    - {not_zero: [max_cache_size], when: {argument: cache_ttl, is: ["0s"], or_absent: true}, since: "1.17"}
  prometheus/remotewrite.Arguments:
    - {distinct: {block: endpoint, unless: []}}
  prometheus/remotewrite.EndpointOptions:
    - {at_most_one: [basic_auth, authorization, oauth2, bearer_token, bearer_token_file, sigv4, azuread]}
    - *one_proxy
    - {text: {argument: protobuf_message, form: {one_of: [prometheus.WriteRequest, io.prometheus.write.v2.Request]}}, since: "1.11"}
  prometheus/remotewrite.WALOptions:
    - {not_zero: [truncate_frequency]}
    - {at_most: {argument: min_keepalive_time, default: 5m, limit: max_keepalive_time, limit_default: 8h}}
  prometheus/scrape.Arguments:
    - {at_most: {argument: scrape_timeout, default: 10s, limit: scrape_interval, limit_default: 60s}}
    - {text: {argument: scrape_protocols, form: {one_of: [PrometheusProto, PrometheusText0.0.4, PrometheusText1.0.0, OpenMetricsText0.0.1, OpenMetricsText1.0.0, OpenMetricsText2.0.0]}}}
    - {text: {argument: metric_name_validation_scheme, form: {one_of: [utf8, legacy]}}, since: "1.11"}
    - *one_auth
    - *one_proxy
  pyroscope/relabel.Arguments:
    - *has_cache
  pyroscope/scrape.Arguments:
    - {not_zero: [scrape_timeout]}
    - *one_auth
  pyroscope/write.EndpointOptions:
    - *one_auth
    - *one_proxy
  remote/http.Arguments:
    - &polls {not_zero: [poll_frequency, poll_timeout]}
    - {at_most: {argument: poll_timeout, default: 10s, limit: poll_frequency, limit_default: 60s}}
  remote/kubernetes.Arguments:
    - *polls
  remote/s3.Arguments:
    - {not_zero: [poll_frequency]}
