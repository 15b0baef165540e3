<network>
  <name>lab</name>
  <!-- Open means that libvirt writes no firewall rules. The lab has no way out. -->
  <forward mode='open'/>
  <bridge name='virbr1' stp='off' delay='0'/>
  <dns enable='no'/>
  <ip address='192.168.122.1' netmask='255.255.255.0'>
    <dhcp>
      <host mac='52:54:00:00:00:01' ip='192.168.122.11'><lease expiry='1000' unit='hours'/></host>
      <host mac='52:54:00:00:00:02' ip='192.168.122.12'><lease expiry='1000' unit='hours'/></host>
      <host mac='52:54:00:00:00:03' ip='192.168.122.13'><lease expiry='1000' unit='hours'/></host>
    </dhcp>
  </ip>
</network>
