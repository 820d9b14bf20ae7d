function OnStoredInstance(instance, tags)
  if tags['Modality'] == 'OPT' then
    local job = DumpJson({Resources = {instance}, Synchronous = false}, false)
    RestApiPost('/modalities/maculink/store', job)
  end
end
