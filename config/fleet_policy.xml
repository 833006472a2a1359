<?xml version="1.0" encoding="UTF-8"?>
<!-- An SROS 2 policy for a fleet whose workstation is in the namespace /, and whose robots' names
     begin with "robot". Copy the enclave /robot1 for each robot. See docs/fleet.md. -->
<policy version="0.2.0">
  <enclaves>
    <enclave path="/workstation">
      <!-- Only this enclave may release versions, and send their blobs. -->
      <profiles>
        <profile ns="/" node="manager">
          <topics publish="ALLOW">
            <topic>release</topic>
            <topic>fleet_status</topic>
            <topic>model_status</topic>
            <topic>task_accuracy</topic>
            <topic>test_accuracy</topic>
            <topic>lesson_cutouts</topic>
            <topic>lesson_advice</topic>
            <topic>/diagnostics</topic>
            <topic>/parameter_events</topic>
            <topic>/rosout</topic>
          </topics>
          <topics subscribe="ALLOW">
            <topic>robot_status</topic>
            <topic>fleet_status</topic>
            <topic>job_status</topic>
            <topic>training_paused</topic>
            <topic>answer_settings</topic>
            <topic>label</topic>
            <topic>recognition</topic>
            <topic>/clock</topic>
          </topics>
          <services reply="ALLOW">
            <service>/robot*/get_blob</service>
            <service>submit_candidate</service>
            <service>promote</service>
            <service>rollback</service>
            <service>rename_label</service>
            <service>forget_label</service>
            <service>list_labels</service>
            <service>list_versions</service>
            <service>list_lessons</service>
            <service>undo_lesson</service>
            <service>import_model</service>
            <service>export_model</service>
            <service>merge_model</service>
            <service>set_canaries</service>
            <service>get_report</service>
            <service>evaluate</service>
            <service>reject</service>
            <service>keep_scenes</service>
            <service>~/*</service>
          </services>
          <services request="ALLOW">
            <service>/robot*/lesson_frames</service>
            <service>prepare_model</service>
            <service>recent_features</service>
          </services>
        </profile>
        <profile ns="/" node="learner">
          <topics publish="ALLOW">
            <topic>job_status</topic>
            <topic>training_paused</topic>
            <topic>/diagnostics</topic>
            <topic>/parameter_events</topic>
            <topic>/rosout</topic>
          </topics>
          <topics subscribe="ALLOW">
            <topic>fleet_status</topic>
            <topic>label</topic>
            <topic>/clock</topic>
          </topics>
          <services reply="ALLOW">
            <service>learn_task</service>
            <service>correct</service>
            <service>cut_out</service>
            <service>cancel_job</service>
            <service>pause_training</service>
            <service>~/*</service>
          </services>
          <services request="ALLOW">
            <service>/robot*/lesson_frames</service>
            <service>/robot*/tracked_object</service>
            <service>submit_candidate</service>
            <service>matching_frames</service>
          </services>
          <actions execute="ALLOW">
            <action>teach</action>
          </actions>
        </profile>
        <profile ns="/" node="console">
          <topics publish="ALLOW">
            <topic>/parameter_events</topic>
          </topics>
          <topics subscribe="ALLOW">
            <topic>fleet_status</topic>
            <topic>job_status</topic>
            <topic>training_paused</topic>
            <topic>model_status</topic>
            <topic>lesson_cutouts</topic>
            <topic>lesson_advice</topic>
            <topic>/robot*/preview/compressed</topic>
            <topic>/robot*/recognition</topic>
            <topic>/robot*/objects</topic>
            <topic>/robot*/unknown_objects</topic>
            <topic>/diagnostics</topic>
          </topics>
          <services reply="ALLOW">
            <service>~/*</service>
          </services>
          <services request="ALLOW">
            <service>/robot*/classify_image</service>
            <service>cut_out</service>
            <service>learn_task</service>
            <service>correct</service>
            <service>cancel_job</service>
            <service>pause_training</service>
            <service>promote</service>
            <service>rollback</service>
            <service>rename_label</service>
            <service>forget_label</service>
            <service>list_labels</service>
            <service>list_versions</service>
            <service>list_lessons</service>
            <service>undo_lesson</service>
            <service>set_canaries</service>
            <service>get_report</service>
            <service>reject</service>
            <service>keep_scenes</service>
            <service>/*classifier/*_parameters</service>
            <service>learner/get_parameters</service>
          </services>
        </profile>
      </profiles>
    </enclave>
    <enclave path="/operator">
      <!-- For the ebll command and for programs that teach. Leave out what they should not do. -->
      <profiles>
        <profile ns="/" node="ebll_client">
          <topics publish="ALLOW">
            <topic>/parameter_events</topic>
          </topics>
          <topics subscribe="ALLOW">
            <topic>fleet_status</topic>
            <topic>job_status</topic>
            <topic>training_paused</topic>
            <topic>model_status</topic>
            <topic>/robot*/recognition</topic>
            <topic>/diagnostics</topic>
          </topics>
          <!-- Each client's name ends in random digits. -->
          <services reply="ALLOW">
            <service>ebll_client_*/get_type_description</service>
          </services>
          <services request="ALLOW">
            <service>learn_task</service>
            <service>correct</service>
            <service>cancel_job</service>
            <service>pause_training</service>
            <service>promote</service>
            <service>rollback</service>
            <service>rename_label</service>
            <service>forget_label</service>
            <service>list_labels</service>
            <service>list_versions</service>
            <service>list_lessons</service>
            <service>undo_lesson</service>
            <service>import_model</service>
            <service>export_model</service>
            <service>merge_model</service>
            <service>set_canaries</service>
            <service>get_report</service>
            <service>evaluate</service>
            <service>cut_out</service>
            <service>reject</service>
            <service>keep_scenes</service>
            <service>/robot*/classify_image</service>
          </services>
          <actions call="ALLOW">
            <action>teach</action>
            <action>/robot*/find</action>
          </actions>
        </profile>
      </profiles>
    </enclave>
    <enclave path="/robot1">
      <!-- A robot may use its own namespace, read releases and report itself. It cannot teach, roll
           back, or reach another robot. Add the topics of a camera that is outside its namespace. -->
      <profiles>
        <profile ns="/robot1" node="classifier">
          <topics publish="ALLOW">
            <topic>*</topic>
            <topic>/tf</topic>
            <topic>/diagnostics</topic>
            <topic>/parameter_events</topic>
            <topic>/rosout</topic>
          </topics>
          <topics subscribe="ALLOW">
            <topic>*</topic>
            <topic>/tf</topic>
            <topic>/tf_static</topic>
            <topic>/clock</topic>
          </topics>
          <services reply="ALLOW">
            <service>*</service>
          </services>
        </profile>
        <profile ns="/robot1" node="replica">
          <topics publish="ALLOW">
            <topic>*preview/compressed</topic>
            <topic>/robot_status</topic>
            <topic>/diagnostics</topic>
            <topic>/parameter_events</topic>
            <topic>/rosout</topic>
          </topics>
          <topics subscribe="ALLOW">
            <topic>*</topic>
            <topic>/release</topic>
            <topic>/clock</topic>
          </topics>
          <services reply="ALLOW">
            <service>lesson_frames</service>
            <service>~/*</service>
          </services>
          <services request="ALLOW">
            <service>get_blob</service>
            <service>prepare_model</service>
            <service>matching_frames</service>
          </services>
        </profile>
      </profiles>
    </enclave>
  </enclaves>
</policy>
