# A RayJob for KubeRay 1.6 or later: a CPU head, and up to four workers with one GPU each.
# Build and push an image with cluster/Dockerfile, name it below, create the volume claim `rnbench-results`, then:
#   kubectl apply -f cluster/kuberay.yaml
# Results go to the volume, which only the head mounts. Applying a job that has ended does nothing. To carry on:
#   kubectl delete -f cluster/kuberay.yaml && kubectl apply -f cluster/kuberay.yaml
apiVersion: ray.io/v1
kind: RayJob
metadata:
  name: rnbench
spec:
  entrypoint: rnbench run all --address auto --gpus 4 --wait 900 --out /results/all
  shutdownAfterJobFinishes: true
  rayClusterSpec:
    rayVersion: "2.61.0"
    authOptions: {mode: token}
    enableInTreeAutoscaling: true
    autoscalerOptions: {idleTimeoutSeconds: 300}
    headGroupSpec:
      serviceType: ClusterIP
      rayStartParams: {num-cpus: "2", disable-usage-stats: "true"}
      template:
        spec:
          securityContext: {fsGroup: 1000}
          containers:
            - name: head
              image: &image YOUR_REGISTRY/rnbench:0.3.0
              resources:
                limits: {cpu: "4", memory: 16Gi}
              volumeMounts:
                - {name: results, mountPath: /results}
          volumes:
            - name: results
              persistentVolumeClaim: {claimName: rnbench-results}
    workerGroupSpecs:
      - groupName: gpu
        replicas: 0
        minReplicas: 0
        maxReplicas: 4
        rayStartParams: {num-cpus: "3"}
        template:
          spec:
            containers:
              - name: worker
                image: *image
                resources:
                  limits: {cpu: "4", memory: 32Gi, nvidia.com/gpu: "1"}
