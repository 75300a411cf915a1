name: corecatch run
description: Runs a command, and says where and why any of its processes crashed or hung.
inputs:
  run:
    description: The command, for bash.
    required: true
  options:
    description: Options of "corecatch run", such as --timeout=20min or --fail-on-crash.
    default: ""
  archive:
    description: The path of a portable build. Without it, one is built with apt and then cached.
    default: ""
  artifact:
    description: The name under which the bundles are uploaded. Each job of a matrix needs its own.
    default: crashes-${{ github.job }}-${{ strategy.job-index }}
outputs:
  folder:
    description: The folder with the bundles and summary.json.
    value: ${{ steps.prepare.outputs.folder }}
runs:
  using: composite
  steps:
    - id: prepare
      shell: bash
      run: '"$GITHUB_ACTION_PATH/steps.sh" prepare'
    - if: inputs.archive == ''
      uses: actions/cache@v4
      with:
        path: ${{ runner.temp }}/corecatch-archive
        key: corecatch-${{ runner.arch }}-${{ steps.prepare.outputs.sources }}
    - shell: bash
      env:
        CORECATCH_ARCHIVE: ${{ inputs.archive }}
      run: '"$GITHUB_ACTION_PATH/steps.sh" unpack'
    # Through the environment, so that no input becomes a part of this step's own script.
    - shell: bash
      env:
        CORECATCH_FOLDER: ${{ steps.prepare.outputs.folder }}
        CORECATCH_OPTIONS: ${{ inputs.options }}
        CORECATCH_COMMAND: ${{ inputs.run }}
      run: 'exec "$GITHUB_ACTION_PATH/steps.sh" run'
    - if: always()
      shell: bash
      env:
        CORECATCH_FOLDER: ${{ steps.prepare.outputs.folder }}
      run: '"$GITHUB_ACTION_PATH/steps.sh" summarize'
    - if: always() && steps.prepare.outputs.folder != ''
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.artifact }}
        path: ${{ steps.prepare.outputs.folder }}/*.tar.zst
        if-no-files-found: ignore
