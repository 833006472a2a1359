<?xml version="1.0" encoding="UTF-8"?>
<!-- Fast DDS profiles that a fleet's nodes add to any of your own. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <data_writer profile_name="service">
    <!-- IP splits a larger datagram, which is then lost whole with any one of its fragments. -->
    <propertiesPolicy>
      <properties>
        <property>
          <name>fastdds.max_message_size</name>
          <value>1400</value>
        </property>
      </properties>
    </propertiesPolicy>
    <!-- A heartbeat amid a response makes the reader ask again for all that is still on its way. -->
    <qos>
      <disable_heartbeat_piggyback>true</disable_heartbeat_piggyback>
    </qos>
    <!-- A reader learns of a lost last packet from the next heartbeat, by default after 3 s. -->
    <times>
      <heartbeatPeriod>
        <sec>0</sec>
        <nanosec>100000000</nanosec>
      </heartbeatPeriod>
    </times>
  </data_writer>
  <data_writer profile_name="client">
    <times>
      <heartbeatPeriod>
        <sec>0</sec>
        <nanosec>100000000</nanosec>
      </heartbeatPeriod>
    </times>
  </data_writer>
</profiles>
