# Each profile is a `hostPaths` list, in the format of a config file. The targets are each platform's defaults.
# Sources are GitHub repositories and their files or threads.
containerd:
  - {from: /var/run/dockershim.sock, to: /run/containerd/containerd.sock}
  - {from: /run/docker/libcontainerd/docker-containerd.sock, to: /run/containerd/containerd.sock}
cri-o:
  - {from: /var/run/dockershim.sock, to: /var/run/crio/crio.sock}
cri-dockerd:
  - {from: /var/run/dockershim.sock, to: /run/cri-dockerd.sock}
systemd:
  - {from: /var/run, to: /run, match: prefix, alias: true}
  - {from: /var/lock, to: /run/lock, match: prefix, alias: true}
k3s:
  - {from: /run/containerd, to: /run/k3s/containerd, match: prefix}
  - {from: /run/cri-dockerd.sock, to: /run/k3s/cri-dockerd/cri-dockerd.sock}
  - {from: /var/lib/containerd, to: /var/lib/rancher/k3s/agent/containerd, match: prefix}
  - {from: /var/lib/rancher/k3s/agent/kubelet, to: /var/lib/kubelet, match: prefix}
k3s-flannel:
  - {from: /etc/cni/net.d, to: /var/lib/rancher/k3s/agent/etc/cni/net.d, match: prefix}
  - from: /opt/cni/bin
    to: /var/lib/rancher/k3s/data/cni
    match: prefix
    # k3s-io/docs, "Multus and IPAM plugins"
    warning: &since-october-2024 >-
      k3s has /var/lib/rancher/k3s/data/cni only since its releases of October 2024:
      1.28.15, 1.29.10, 1.30.6 and 1.31.2
  - {from: /var/lib/rancher/k3s/data/current/bin, to: /var/lib/rancher/k3s/data/cni, warning: *since-october-2024}
rke2:
  - {from: /run/containerd, to: /run/k3s/containerd, match: prefix}
  # rancher/rke2-docs, docs/reference/logging.md, names the folder. It is `root` in the config that RKE2 generates.
  - {from: /var/lib/containerd, to: /var/lib/rancher/rke2/agent/containerd, match: prefix}
  - {from: &flex /usr/libexec/kubernetes/kubelet-plugins/volume/exec, to: /var/lib/kubelet/volumeplugins, match: prefix}
k0s:
  - {from: /run/containerd/containerd.sock, to: /run/k0s/containerd.sock}
  - &socket-or-state
    from: /run/containerd
    warning: >-
      on this platform containerd's socket is outside its state folder, and the mount may be meant for either;
      add a hostPaths rule
  - {from: /run/containerd, to: /run/k0s/containerd, match: prefix}
  - {from: /var/lib/containerd, to: /var/lib/k0s/containerd, match: prefix}
  - {from: /var/lib/kubelet, to: /var/lib/k0s/kubelet, match: prefix}
  - &device-plugins {from: /var/lib/kubelet/device-plugins, to: /var/lib/kubelet/device-plugins, match: prefix}
  - {from: *flex, to: /usr/libexec/k0s/kubelet-plugins/volume/exec, match: prefix}
microk8s:
  - {from: /run/containerd/containerd.sock, to: /var/snap/microk8s/common/run/containerd.sock}
  - *socket-or-state
  - {from: /run/containerd, to: /var/snap/microk8s/common/run/containerd, match: prefix}
  - {from: /var/lib/containerd, to: /var/snap/microk8s/common/var/lib/containerd, match: prefix}
  - {from: /var/lib/kubelet, to: /var/snap/microk8s/common/var/lib/kubelet, match: prefix}
  - *device-plugins
  - {from: /opt/cni/bin, to: /var/snap/microk8s/current/opt/cni/bin, match: prefix}
  - {from: /etc/cni/net.d, to: /var/snap/microk8s/current/args/cni-network, match: prefix}
gke:
  - {from: /opt/cni/bin, to: /home/kubernetes/bin, match: prefix}
  - {from: *flex, to: /home/kubernetes/flexvolume, match: prefix}
openshift:
  - {from: /opt/cni/bin, to: /var/lib/cni/bin, match: prefix}
  - {from: *flex, to: /etc/kubernetes/kubelet-plugins/volume/exec, match: prefix}
  - from: /etc/cni/net.d
    match: prefix
    warning: >-
      on OpenShift, CRI-O reads /etc/kubernetes/cni/net.d and Multus reads /etc/cni/multus/net.d;
      add a hostPaths rule for the one you need
bottlerocket:
  # bottlerocket-os/bottlerocket-core-kit, packages/kubernetes-1.31: dockershim-symlink.conf and kubelet-config
  - {from: /run/dockershim.sock, to: /run/containerd/containerd.sock}
  - {from: *flex, to: /var/lib/kubelet/plugins/volume/exec, match: prefix}
talos:
  - from: /
    match: prefix
    volumesOnly: true
    warning: >-
      Talos keeps its root file system read-only, so the pod cannot start unless this path is already there;
      a hostPaths rule can move it under /var
  # What can be written: Talos's page "Architecture", and the overlays in siderolabs/talos
  - {from: /var, to: /var, match: prefix}
  - {from: /run, to: /run, match: prefix}
  - {from: /dev, to: /dev, match: prefix}
  - {from: /proc, to: /proc, match: prefix}
  - {from: /sys, to: /sys, match: prefix}
  - {from: /system, to: /system, match: prefix}
  - {from: /tmp, to: /tmp, match: prefix}
  - {from: /opt, to: /opt, match: prefix}
  - {from: /usr/libexec/kubernetes, to: /usr/libexec/kubernetes, match: prefix}
  # What Talos itself provides: siderolabs/talos, pull request 10155, and pkg/machinery/constants/constants.go
  - {from: /, to: /}
  - {from: /usr, to: /usr}
  - {from: /usr/lib, to: /usr/lib}
  - {from: /usr/local, to: /usr/local}
  - {from: /lib, to: /lib}
  - {from: /lib/modules, to: /lib/modules, match: prefix}
  - {from: /etc, to: /etc}
  - {from: /etc/cni, to: /etc/cni, match: prefix}
  - {from: /etc/cri, to: /etc/cri, match: prefix}
  - {from: /etc/kubernetes, to: /etc/kubernetes, match: prefix}
  - {from: /etc/ssl, to: /etc/ssl}
  - {from: /etc/ssl/certs, to: /etc/ssl/certs, match: prefix}
  - {from: /etc/hosts, to: /etc/hosts}
  - {from: /etc/machine-id, to: /etc/machine-id}
  - {from: /etc/os-release, to: /etc/os-release}
  - {from: /etc/resolv.conf, to: /etc/resolv.conf}
