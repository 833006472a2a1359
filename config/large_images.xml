<?xml version="1.0" encoding="UTF-8"?>
<!-- A Fast DDS profile for the process that publishes raw images. The default shared memory
     segment of 512 kB is smaller than one 640 x 480 frame, so parts of a frame are lost, or sent
     again 10 ms later. See docs/robot.md. -->
<profiles xmlns="http://www.eprosima.com/XMLSchemas/fastRTPS_Profiles">
  <transport_descriptors>
    <transport_descriptor>
      <transport_id>large_images</transport_id>
      <type>SHM</type>
      <segment_size>16777216</segment_size>
    </transport_descriptor>
  </transport_descriptors>
  <participant profile_name="large_images" is_default_profile="true">
    <rtps>
      <userTransports>
        <transport_id>large_images</transport_id>
      </userTransports>
    </rtps>
  </participant>
</profiles>
