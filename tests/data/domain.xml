<domain type='kvm' id='3'>
  <name>instance-00004c7e</name>
  <uuid>c7a5fdbd-edaf-9455-926a-d65c16db1809</uuid>
  <metadata>
    <n:instance xmlns:n="http://openstack.org/xmlns/libvirt/nova/1.1">
      <n:name>shop &amp; till</n:name>
      <n:flavor name="m1"><n:name>not this</n:name></n:flavor>
    </n:instance>
  </metadata>
  <memory unit='KiB'>1048576</memory>
  <currentMemory unit='KiB'>786432</currentMemory>
  <iothreads>2</iothreads>
  <devices>
    <disk type='file' device='disk'>
      <source file='/images/top.qcow2'/>
      <backingStore type='file'><source file='/images/base.qcow2'/></backingStore>
      <target dev='vda' bus='virtio'/>
      <iotune><read_iops_sec>10</read_iops_sec><group_name>slow</group_name></iotune>
    </disk>
    <disk type='network' device='disk'>
      <source protocol='rbd' name='pool/image'><host name='ceph'/></source>
      <target dev='sda' bus='scsi'/>
    </disk>
    <disk type='block' device='disk'><source dev='/dev/sdz'/><target dev='sdb' bus='sata'/></disk>
    <disk type='file' device='cdrom'><target dev='hdc' bus='ide'/></disk>
    <controller type='scsi' index='0' model='virtio-scsi'/>
    <interface type='network'><model type='e1000'/></interface>
    <interface type='network'><model type='virtio'/></interface>
    <memballoon model='virtio' freePageReporting='on'/>
    <channel type='unix'>
      <source mode='bind' path='/run/channel/org.virtprof.0'/>
      <target type='virtio' name='org.virtprof.0' state='disconnected'/>
    </channel>
    <channel type='spicevmc'><target type='virtio' name='com.redhat.spice.0'/></channel>
    <vsock model='virtio'><cid auto='yes' address='101'/></vsock>
  </devices>
</domain>
