apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: chartstream-kafka
spec:
  secretTargetRef:
    - {parameter: username, name: chartstream, key: chartstream_kafka_username}
    - {parameter: password, name: chartstream, key: chartstream_kafka_password}
    - {parameter: ca, name: chartstream, key: kafka-ca.crt}
---
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: chartstream-worker
spec:
  scaleTargetRef: {name: chartstream-worker}
  # Never zero, since workers serve the metrics. More than the partitions would be idle.
  minReplicaCount: 2
  maxReplicaCount: 6
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Each change rebalances the groups.
        scaleDown: {stabilizationWindowSeconds: 600}
  # One worker for each lagThreshold of waiting records. More workers would not help a stuck partition,
  # so its lag is excluded.
  triggers:
    - type: kafka
      authenticationRef: {name: chartstream-kafka}
      metadata:
        topic: claims
        consumerGroup: chartstream.claims
        lagThreshold: "100000"
        bootstrapServersFromEnv: CHARTSTREAM_BROKERS
        offsetResetPolicy: earliest
        excludePersistentLag: "true"
        sasl: scram_sha512
        tls: enable
    - type: kafka
      authenticationRef: {name: chartstream-kafka}
      metadata:
        topic: visits
        consumerGroup: chartstream.visits
        lagThreshold: "20000"
        bootstrapServersFromEnv: CHARTSTREAM_BROKERS
        offsetResetPolicy: earliest
        excludePersistentLag: "true"
        sasl: scram_sha512
        tls: enable
    - type: kafka
      authenticationRef: {name: chartstream-kafka}
      metadata:
        topic: notes
        consumerGroup: chartstream.notes
        lagThreshold: "10000"
        bootstrapServersFromEnv: CHARTSTREAM_BROKERS
        offsetResetPolicy: earliest
        excludePersistentLag: "true"
        sasl: scram_sha512
        tls: enable
