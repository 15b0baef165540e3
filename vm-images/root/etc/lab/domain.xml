<domain type='kvm'>
  <name>@NAME@</name>
  <memory unit='MiB'>@MEMORY_MIB@</memory>
  <vcpu>@VCPUS@</vcpu>
  <os>
    <type arch='x86_64' machine='pc'>hvm</type>
    <kernel>/boot/vmlinuz</kernel>
    <initrd>/boot/initrd</initrd>
    <cmdline>@BOOT_OPTIONS@ tsc=nowatchdog hostname=@NAME@ lab_init=/usr/local/sbin/lab-guest-init @OPTIONS@</cmdline>
  </os>
  <features><acpi/><apic/></features>
  <cpu mode='host-passthrough'>
    <!-- STAC and CLAC are so slow to emulate that they can lead a profile of any copy to user space. -->
    <feature policy='disable' name='smap'/>
  </cpu>
  <devices>
    <disk type='block' device='disk'>
      <driver name='qemu' type='raw'/>
      <source dev='/dev/vdb'/>
      <target dev='vda' bus='virtio'/>
      <readonly/>
    </disk>
    <disk type='file' device='disk'>
      <driver name='qemu' type='raw' cache='none'/>
      <source file='/scratch/@NAME@.img'/>
      <target dev='vdb' bus='virtio'/>
    </disk>
    <interface type='network'>
      <source network='lab'/>
      <mac address='52:54:00:00:00:@NUMBER@'/>
      <model type='virtio'/>
      <driver name='@NET_DRIVER@'/>
      <rom enabled='no'/>
    </interface>
    <vsock model='virtio'><cid auto='no' address='1@NUMBER@'/></vsock>
    <channel type='unix'>
      <source mode='bind'/>
      <target type='virtio' name='org.virtprof.0'/>
    </channel>
    <serial type='dev'>
      <source path='/dev/ttyS@PORT@'/>
      <log file='/var/log/libvirt/qemu/@NAME@.console'/>
    </serial>
    <controller type='usb' model='none'/>
    <memballoon model='virtio'/>
  </devices>
</domain>
