<domain type='kvm' id='3'>
  <name>instance-00004c7e</name>
  <uuid>c7a5fdbd-edaf-9455-926a-d65c16db1809</uuid>
  <metadata>
    <n:instance xmlns:n="http://openstack.org/xmlns/libvirt/nova/1.1">
      <n:name>shop &amp; till</n:name>
      <n:flavor name="m1"><n:name>not this</n:name></n:flavor>
    </n:instance>
  </metadata>
  <devices>
    <channel type='unix'>
      <source mode='bind' path='/run/channel/org.virtprof.0'/>
      <target type='virtio' name='org.virtprof.0' state='disconnected'/>
    </channel>
    <channel type='spicevmc'><target type='virtio' name='com.redhat.spice.0'/></channel>
    <vsock model='virtio'><cid auto='yes' address='101'/></vsock>
  </devices>
</domain>
