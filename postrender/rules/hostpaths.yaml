# Host paths that are handled with no profile. Same format as a config file: see docs/config.md.
hostPaths:
  - from: /etc/origin/htpasswd
    to: /etc/origin/master/htpasswd
    warning: "the file must be at /etc/origin/master/htpasswd on the node: postrender moves no files"
  - from: /var/run/docker.sock
    warning: >-
      nothing is equivalent on nodes without Docker: it serves Docker's own API,
      which containerd and CRI-O do not speak
  - from: /var/run/dockershim.sock
    warning: Kubernetes 1.24 removed dockershim
  - from: /var/lib/docker/containers
    match: prefix
    warning: "nothing is equivalent on nodes without Docker: logs are in /var/log/pods, in another layout and format"
  - from: /var/lib/docker
    match: prefix
    warning: "nothing is equivalent on nodes without Docker: other runtimes store their data differently"
  - from: /run/docker/libcontainerd/docker-containerd.sock
    warning: Flatcar moved containerd's socket
  - from: /var/lib/rancher/k3s/agent/kubelet
    match: prefix
    warning: k3s 0.10 went back to /var/lib/kubelet
  - from: /sys/kernel/debug/tracing
    match: prefix
    warning: Linux is retiring it for /sys/kernel/tracing; add a hostPaths rule if your nodes mount that
