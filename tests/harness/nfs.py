"""NFS, served by the lab's own kernel to itself."""

ROOT_SQUASH, ASYNC, NO_SUBTREE_CHECK, FSID = 0x4, 0x10, 0x400, 0x2000

# We answer the kernel's questions ahead, in place of rpc.mountd.
SERVE = """set -e
modprobe -a nfsd nfsv4
mkdir {mount} {mount}.clients
mount -t nfsd none /proc/fs/nfsd
echo -3 +4 >/proc/fs/nfsd/versions
echo {mount}.clients >/proc/fs/nfsd/nfsv4recoverydir
echo 10 >/proc/fs/nfsd/nfsv4gracetime
echo tcp 2049 >/proc/fs/nfsd/portlist
echo 2 >/proc/fs/nfsd/threads
echo Y >/proc/fs/nfsd/v4_end_grace || : it is over, or soon will be
until=$(($(date +%s) + 3600))
echo nfsd 127.0.0.1 $until lab >/proc/net/rpc/auth.unix.ip/channel
echo lab {folder} $until {flags} 65534 65534 0 >/proc/net/rpc/nfsd.export/channel
printf '%s\\n' "lab 1 \\\\x00000000 $until {folder}" >/proc/net/rpc/nfsd.fh/channel
timeout 60 mount -t nfs4 -o vers=4.2,addr=127.0.0.1,clientaddr=127.0.0.1 127.0.0.1:/ {mount}
"""
STOP = """umount -f {mount}; echo 0 >/proc/fs/nfsd/threads; umount /proc/fs/nfsd
rmdir {mount}; rm -r {mount}.clients"""


def serve(lab, folder, flags=0):
    """Gives where FOLDER is mounted, until the scene ends."""
    names = dict(folder=folder, mount=lab.new_path("nfs"), flags=flags | NO_SUBTREE_CHECK | FSID)
    lab.undo.append(lambda: lab.run(STOP.format(**names), status=None))
    lab.run(SERVE.format(**names))
    return names["mount"]
