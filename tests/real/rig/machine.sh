#!/bin/bash
# The first process of a machine. It does what an image's init system and Compute Engine's guest agent would.
set -euo pipefail
debian=$TOOLS/real/debian
libraries=$(echo "$debian"/usr/lib/*-linux-gnu)
export PATH=$SCRIPTS/stand-ins:$debian/usr/bin:$debian/usr/sbin:$PATH:$TOOLS/bin HOME=$DISK TMPDIR=$DISK/tmp
export LD_LIBRARY_PATH=$libraries XTABLES_LIBDIR=$libraries/xtables

# Its own files, over the computer's.
mkdir -p "$DISK"/{tmp,lib,log,etc/{apt/sources.list.d,modules-load.d,sysctl.d,cni/net.d,containerd}}
cp -r /etc/{passwd,group,os-release,nsswitch.conf,ld.so.cache,alternatives,protocols} "$DISK/etc"
mount --bind "$DISK/etc" /etc
mount --bind "$DISK/lib" /var/lib
mount --bind "$DISK/log" /var/log
mount --types tmpfs run /run
mount --make-rshared /
tr -d - < /proc/sys/kernel/random/uuid > /etc/machine-id
touch /etc/resolv.conf
printf '%s %s\n' 127.0.0.1 localhost "$ADDRESS" "$NAME" "$GATEWAY" metadata.google.internal > /etc/hosts
hostname "$NAME"

ip -batch - << END
link set lo up
address add $ADDRESS/24 dev eth0
link set eth0 up
route add default via $GATEWAY
link add pods address 02:00:00:00:01:01 type bridge
END
cat > /etc/cni/net.d/10-pods.conflist << END
{ "cniVersion": "1.0.0", "name": "pods", "plugins": [{ "type": "bridge", "bridge": "pods", "isDefaultGateway": true,
  "hairpinMode": true, "ipam": { "type": "host-local", "subnet": "$OWN_PODS" } }] }
END

# An unprivileged namespace cannot manage cgroups, AppArmor or the OOM killer.
cat > /etc/containerd/config.toml << END
version = 2
plugins."io.containerd.internal.v1.opt".path = "/var/lib/containerd-opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "pause:latest"
cni.bin_dir = "$debian/usr/lib/cni"
disable_cgroup = true
disable_hugetlb_controller = true
disable_apparmor = true
restrict_oom_score_adj = true
END
containerd &> /var/log/containerd.log &
until [ -S /run/containerd/containerd.sock ]; do sleep 0.05; done
ctr --namespace k8s.io images import "$TOOLS/real/app.tar"
if [ "$IMAGE" = with-controller ]; then ctr --namespace k8s.io images import "$TOOLS/real/controller.tar"; fi

curl -fsS -H 'Metadata-Flavor: Google' -o "$DISK/startup-script" \
  http://metadata.google.internal/computeMetadata/v1/instance/attributes/startup-script
bash "$DISK/startup-script" || echo "The startup script has failed"

# In a cluster, a DaemonSet starts this. The limits of conntrack belong to the computer.
kube-proxy --kubeconfig="$PROXY_KUBECONFIG" --cluster-cidr="$PODS" --oom-score-adj=0 --conntrack-max-per-core=0 \
  --conntrack-tcp-timeout-established=0 --conntrack-tcp-timeout-close-wait=0 &> /var/log/kube-proxy.log &
wait
