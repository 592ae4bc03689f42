# Component types of open-telemetry/opentelemetry-collector (v0.159.0) and opentelemetry-collector-contrib (v0.160.0),
# with the older spellings that remain as aliases, and alloyengine from grafana/alloy. A distribution has only some of
# them, and may add its own. Each text under `removed` completes "X was removed from the Collector; ...".
known:
  receivers: [active_directory_ds, active_directory_inv, aerospike, apache, apache_spark, apachespark, aws_cloudwatch,
    aws_lambda, awscloudwatch, awscontainerinsight, awscontainerinsightreceiver, awsecscontainermetrics, awsfirehose,
    awslambda, awss3, awsxray, azure_blob, azure_event_hub, azure_functions, azure_monitor, azureblob, azureeventhub,
    azuremonitor, carbon, chrony, cisco_os, ciscoos, cloud_foundry, cloudflare, cloudfoundry, collectd, couchdb,
    datadog, dns_check, docker_stats, elasticsearch, envoy_als, envoyals, expvar, faro, file_log, file_stats, filelog,
    filestats, flink_metrics, flinkmetrics, fluent_forward, fluentforward, github, gitlab, google_cloud_spanner,
    googlecloudmonitoring, googlecloudpubsub, googlecloudpubsubpush, googlecloudspanner, haproxy, host_metrics,
    hostmetrics, http_check, httpcheck, huaweicloudcesreceiver, icmp_check, icmpcheckreceiver, iis, influxdb, jaeger,
    journald, k8s_cluster, k8s_events, k8s_objects, k8sobjects, kafka, kafka_metrics, kafkametrics, kubelet_stats,
    kubeletstats, libhoney, loki, macos_unified_logging, macosunifiedlogging, memcached, mongodb, mongodb_atlas,
    mongodbatlas, mysql, named_pipe, namedpipe, netflow, nginx, nop, nsxt, ntp, oracledb, osquery, otelarrow, otlp,
    otlp_json_file, otlpjsonfile, podman_stats, postgresql, pprof, prometheus, prometheus_remote_write,
    prometheus_simple, prometheusremotewrite, pulsar, purefa, purefb, rabbitmq, receiver_creator, redfish, redis, riak,
    saphana, signalfx, skywalking, snmp, snowflake, solace, splunk_enterprise, splunk_hec, splunkenterprise, sql_query,
    sqlquery, sqlserver, ssh_check, sshcheck, statsd, stef, syslog, systemd, tcp_check, tcp_log, tcpcheck, tcplog,
    tls_check, tlscheck, udp_log, udplog, vcenter, vcr, wavefront, webhook_event, webhookevent, windows_event_log,
    windows_perf_counters, windows_service, windowseventlog, windowsperfcounters, windowsservice, yang_grpc, yanggrpc,
    zipkin, zookeeper]
  processors: [adaptive_tail_sampling, attributes, aws_ecs_attributes, batch, cardinality_guardian, coralogix,
    cumulative_to_delta, cumulativetodelta, delta_to_cumulative, delta_to_rate, deltatocumulative, deltatorate, drain,
    filter, gen_ai_normalizer, geoip, groupbyattrs, groupbytrace, interval, isolationforest, k8s_attributes,
    k8sattributes, log_dedup, logdedup, logstransform, lookup, memory_limiter, metric_start_time, metrics_transform,
    metricsgeneration, metricstarttime, metricstransform, probabilistic_sampler, queuebatch, redaction, remotetap,
    resource, resource_detection, resourcedetection, schema, signing, span, span_pruning, spanpruning, sumologic,
    tail_sampling, transform, unroll]
  exporters: [alertmanager, alibabacloud_logservice, awscloudwatchlogs, awsemf, awskinesis, awss3, awsxray, azure_blob,
    azure_monitor, azureblob, azuredataexplorer, azuremonitor, bmc_helix, bmchelix, cassandra, clickhouse, coralogix,
    datadog, dataset, debug, doris, elasticsearch, faro, file, google_cloud_storage, googlecloud, googlecloudpubsub,
    googlecloudstorage, googlemanagedprometheus, honeycomb_marker, honeycombmarker, influxdb, kafka, load_balancing,
    loadbalancing, logicmonitor, logzio, mezmo, nop, opensearch, otelarrow, otlp, otlp_grpc, otlp_http, otlphttp,
    prometheus, prometheus_remote_write, prometheusremotewrite, pulsar, rabbitmq, sematext, sentry, signalfx,
    splunk_hec, stef, sumologic, syslog, tencentcloud_logservice, tinybird, zipkin]
  connectors: [count, datadog, exceptions, failover, forward, grafanacloud, metrics_as_logs, metricsaslogs, otlp_json,
    otlpjson, round_robin, roundrobin, routing, service_graph, servicegraph, signal_to_metrics, signaltometrics,
    slow_sql, slowsql, span_metrics, spanmetrics, sum]
  extensions: [ack, alloyengine, asapclient, avro_log_encoding, aws_iam_db_auth, aws_logs_encoding,
    awscloudwatchmetricstreams_encoding, awslogs_encoding, awsproxy, azure_auth, azure_encoding, azureauth, basicauth,
    bearertokenauth, cfgarden_observer, cgroup_runtime, cgroupruntime, datadog, db_storage, docker_observer,
    ecs_observer, file_storage, google_cloud_logentry_encoding, googleclientauth, googlecloudlogentry_encoding,
    headers_setter, health_check, healthcheckv2, host_observer, http_forwarder, jaeger_encoding, jaegerremotesampling,
    json_log_encoding, k8s_leader_elector, k8s_observer, mcp, memory_limiter, oauth2client, oidc, opamp, otlp_encoding,
    pebble_tail_storage, pprof, redis_storage, remotetap, sd_notify, sigv4auth, skywalking_encoding,
    solarwindsapmsettings, sumologic, text_encoding, zipkin_encoding, zpages]
removed:
  receivers:
    awscloudwatchmetrics: use aws_cloudwatch
    bigip: collect the metrics another way, such as with snmp
    gitprovider: use github
    jmx: run the JMX Scraper on its own and receive with otlp
    k8slog: use file_log
    opencensus: use otlp
    prometheus_exec: run the exporter on its own and scrape it with prometheus
    sapm: use otlp
  processors:
    datadogsemantics: take it out of the pipeline
    dynamic_sampling: use adaptive_tail_sampling
    experimental_metricsgeneration: use metricsgeneration
    queued_retry: use sending_queue and retry_on_failure in the exporter
    routing: use the routing connector
    servicegraph: use the service_graph connector
    spanmetrics: use the span_metrics connector
  exporters:
    carbon: use a protocol that the backend also accepts
    dynatrace: use otlphttp
    instana: use otlp
    jaeger: use otlp
    jaeger_thrift: use otlp or otlphttp
    logging: use debug
    loki: use otlphttp with Loki's OTLP endpoint
    opencensus: use otlp
    sapm: use otlphttp
    skywalking: use otlp
    tanzuobservability: use otlp
  extensions:
    ecs_task_observer: take it out of the configuration
    kafkatopics_observer: use the kafka receiver directly
    memory_ballast: set the GOMEMLIMIT environment variable
