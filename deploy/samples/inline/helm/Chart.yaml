apiVersion: v2
name: pipelines
version: 0.1.0
